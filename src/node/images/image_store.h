#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"
#include "base/file.h"

namespace sandbar::node {

struct Image {
  std::string id;  // "sha256:<hex>", of its configuration.
  // Lowest first. Each is a folder in overlayfs' form, with the owners that the archive gave, not
  // shifted. A layer never changes, and images share it.
  std::vector<Path> layers;
  std::vector<std::string> env;  // NAME=value
  std::vector<std::string> entrypoint;
  std::vector<std::string> cmd;
  std::string user;
  std::string workdir;
  std::string stop_signal;
};

struct ImageLimits {
  size_t layers = 128;
  size_t entries = 2'000'000;            // Of one layer.
  uint64_t bytes = uint64_t{64} << 30U;  // Of the archive, and of one layer, uncompressed.
};

// The images in one folder. Its calls block. Several threads and processes may use a folder at
// once; imports take turns.
class ImageStore {
 public:
  // Told of the bytes of the archive that are done, and of their total.
  using Progress = std::function<void(uint64_t done, uint64_t total)>;

  explicit ImageStore(Path folder, ImageLimits limits = {})
      : folder_(std::move(folder)), limits_(limits) {}

  // Names are read as Docker reads them: "a", "a:latest" and "docker.io/library/a" are one image.
  [[nodiscard]] Result<Image> find(std::string_view name) const;
  // Reads an OCI or a docker archive. The name moves to the image once that is whole; a failure
  // leaves nothing behind. It is quick where the layers are here already.
  Result<Image> import(std::string_view name, const Path& archive, const Progress& progress = {});

 private:
  Path folder_;
  ImageLimits limits_;
};

}  // namespace sandbar::node

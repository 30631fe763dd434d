#pragma once

#include <sys/stat.h>

#include <string>
#include <vector>

#include "base/json.h"
#include "node/images/image_store.h"
#include "support/helpers.h"

// Makes the archives that the tests import.
namespace sandbar::node::images {

enum class Compression : std::uint8_t { kNone, kGzip, kZstd, kXz };

struct TarEntry {
  std::string name;
  std::string content;  // The target, for a link.
  mode_t mode = S_IFREG | 0644;
  bool hard_link = false;
  int64_t uid = 0;
  int64_t gid = 0;
  StringMap xattrs;
  int64_t hole = 0;  // Bytes of a sparse file after its content.
};
using Entries = std::vector<TarEntry>;

inline constexpr time_t kEntryTime = 1'700'000'000;

TarEntry folder_entry(std::string name, mode_t mode = 0755);
TarEntry symlink_entry(std::string name, std::string target);
TarEntry hard_link_entry(std::string name, std::string target);

std::string tar_of(const Entries& entries);
std::string compressed(std::string_view bytes, Compression compression);
std::string digest_of(std::string_view bytes);
Json config_of(const std::vector<std::string>& layer_tars);

struct OciLayout {
  // Each returns a descriptor.
  Json add_blob(std::string bytes);
  Json add_image(const Json& config, const std::vector<std::string>& layer_blobs);
  Json add_index(JsonArray descriptors);
  [[nodiscard]] std::string archive(JsonArray descriptors) const;

  Entries blobs;
};

std::string oci_archive(const std::vector<Entries>& layers,
                        Compression compression = Compression::kNone);

// Needs root, as the store does.
class ImageFixture : public testing::Test {
 protected:
  Result<Image> import(std::string_view archive, std::string_view name = "app",
                       const ImageStore::Progress& progress = {}) const;
  [[nodiscard]] Result<Image> find(std::string_view name = "app") const;
  // Every path in the store but its two standing folders.
  [[nodiscard]] std::vector<std::string> stored() const;

  TempDir temp_;
  Path folder_ = temp_.path() / "images";
  ImageLimits limits_;
};

// Runs `body` on a thread whose mounts are its own, and go when it ends.
void with_private_mounts(const std::function<void()>& body);

}  // namespace sandbar::node::images

#pragma once

#include <string>
#include <vector>

#include "base/json.h"
#include "node/images/image_archive.h"

namespace sandbar::node::images {

// This machine's, as images name it.
#if defined(__x86_64__)
inline constexpr std::string_view kArchitecture = "amd64";
#elif defined(__aarch64__)
inline constexpr std::string_view kArchitecture = "arm64";
#else
#error "Sandbar runs on x86-64 and AArch64"
#endif

struct LayerBlob {
  ImageArchive::Member member;
  std::string digest;   // Of the member as it is stored. Docker archives give none.
  std::string diff_id;  // Of the member uncompressed.
};

// What either kind of archive says of one image.
struct Manifest {
  std::string id;
  Json settings;  // Env, Cmd and the like.
  std::vector<LayerBlob> layers;
};

// Picks this machine's platform and, among several images, the one called `name` (canonical).
// Checks the digests of all but the layers.
Result<Manifest> read_manifest(const ImageArchive& archive, std::string_view name);

Result<> check_digest(std::string_view expected, std::string_view actual);

}  // namespace sandbar::node::images

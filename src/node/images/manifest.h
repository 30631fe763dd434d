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

inline constexpr int kMaxIndexDepth = 4;

struct LayerBlob {
  ImageArchive::Member member;
  std::string digest;   // Of the member as it is stored. Docker archives give none.
  std::string diff_id;  // Of the member uncompressed.
};

// What an archive or a registry says of one image.
struct Manifest {
  std::string id;
  Json settings;  // Env, Cmd and the like.
  std::vector<LayerBlob> layers;
};

struct Document {
  Json json;
  std::string digest;
};

// The digest is checked unless it is empty.
Result<Document> parse_document(std::string_view text, std::string_view expected_digest);
// The entries of an index that may lead to an image for this machine, the surest first.
std::vector<JsonView> images_for_here(JsonView index);
// Refuses the manifest of a chart, a signature or any other artifact.
Result<> check_is_image(JsonView manifest);
Error wrong_platform();
// Gives each layer its diff_id.
Result<Manifest> assemble_manifest(const Document& config, std::vector<LayerBlob> layers);

// Picks this machine's platform and, among several images, the one called `name` (canonical).
// Checks the digests of all but the layers.
Result<Manifest> read_manifest(const ImageArchive& archive, std::string_view name);

Result<> check_digest(std::string_view expected, std::string_view actual);

}  // namespace sandbar::node::images

#pragma once

#include <memory>
#include <optional>
#include <string>

#include "node/images/manifest.h"
#include "node/registry/repository.h"

namespace sandbar::node {

enum class PullPolicy : uint8_t { kIfNotPresent, kAlways, kNever };

struct PullOrder {
  std::string image;
  // The team of a key that is not an admin's, which named the image. See objects/image_pulls.h.
  std::string tenant;
  std::optional<registry::Login> login;
  PullPolicy policy = PullPolicy::kIfNotPresent;
  bool background = false;  // Nobody waits for it.
  bool replaces_import = false;
};

namespace images {

// An image as a registry or a mirror has it now. A layer's `member` holds only its size.
struct RemoteImage {
  std::unique_ptr<registry::Repository> repository;
  std::string digest;
  Manifest manifest;
  bool vouched_for = false;  // The operator has opened its source to all teams.

  // Whether any team could have read what has been read of it.
  [[nodiscard]] bool is_open() const {
    return !repository->used_login() && (vouched_for || repository->stayed_public());
  }
};

// Asks one of the sources, by the canonical name. Checks the digests of all but the layers.
Task<Result<RemoteImage>> find_remote_image(registry::Dialer& dialer, PullOrder order,
                                            size_t source);
// How many places an image may come from: its mirrors, and then its registry.
size_t count_sources(const registry::Options& options, std::string_view image);

}  // namespace images
}  // namespace sandbar::node

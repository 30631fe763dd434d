#pragma once

#include <functional>
#include <memory>

#include "manager/router.h"

namespace sandbar {
class BlobStore;
struct Context;
namespace kruise {
class Allocator;
}  // namespace kruise
}  // namespace sandbar

namespace sandbar::manager {

struct BuildOptions {
  BlobStore* blobs = nullptr;  // Without one, every build is refused.
  bool replicated = false;
  std::function<Result<>()> has_room = [] { return Result<>(); };
};

// Adds the routes of builds, and runs builds for as long as the result lives. It asks for every
// cache that it needs at once.
std::shared_ptr<void> serve_builds(const Context& context, kruise::Allocator& allocator,
                                   const BuildOptions& options, Router& router);

}  // namespace sandbar::manager

#pragma once

#include "controllers/kruise/checkpoints.h"
#include "controllers/kruise/directory.h"
#include "manager/create_api.h"

namespace sandbar::manager {

// POST /sandboxes/{id}/fork: one checkpoint, and so many sandboxes that start from it.
class ForkApi {
 public:
  static constexpr int64_t kMostForks = 100;

  ForkApi(const Context& context, const Options& options, kruise::Directory& directory,
          kruise::Allocator& allocator, RoomCheck has_room, Router& router);

 private:
  Task<Reply> fork(Request& request);
  // All of a clone's order but its source.
  Result<kruise::Order> order_like(const Object& sandbox, const Request& request) const;
  // Never fails: `entry` gets the sandbox or the error.
  Task<Result<>> make_clone(const Request& request, kruise::Order order, Json& entry);

  Context context_;
  const Options& options_;
  kruise::Directory& directory_;
  kruise::Allocator& allocator_;
  RoomCheck has_room_;
  SandboxViews views_;
  kruise::CheckpointClient checkpoints_;
  Shares cloning_{CreateApi::kMostCreatesAtOnce, "clones under way"};
};

}  // namespace sandbar::manager

#pragma once

#include "controllers/keeper.h"
#include "controllers/kruise/sandbox_pods.h"
#include "store/work_queue.h"

namespace sandbar::kruise {

// A Sandbox's `paused` and `pauseTime`, and the phases and conditions that answer them.
class Pauser {
 public:
  // `queue` is told when a sandbox needs another step.
  Pauser(const Context& context, SandboxPods& pods, Keeper& keeper, WorkQueue& queue)
      : context_(context), pods_(pods), keeper_(keeper), queue_(queue) {}

  // Whether the next step of its life is the pauser's. `pod` is its own, or null.
  static bool concerns(const Object& sandbox, const ObjectPtr& pod);
  // Sets `paused` if its pauseTime has come, and gives whether it had.
  Task<Result<bool>> keep_time(ObjectPtr sandbox);
  // Takes one step, and puts what came of it in `status`.
  Task<Result<>> step(ObjectPtr sandbox, ObjectPtr pod, Json& status);

 private:
  Task<Result<>> act(PauseOutcome& outcome, ObjectPtr sandbox, ObjectPtr pod);

  Context context_;
  SandboxPods& pods_;
  Keeper& keeper_;
  WorkQueue& queue_;
};

}  // namespace sandbar::kruise

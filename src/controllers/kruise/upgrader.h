#pragma once

#include <map>
#include <optional>

#include "controllers/keeper.h"
#include "controllers/kruise/sandbox_pods.h"
#include "plan/upgrade.h"
#include "store/work_queue.h"

namespace sandbar::kruise {

// The Recreate or CheckpointRestore upgrade of a Sandbox. Its stage is the reason of the Upgrading
// condition.
class Upgrader {
 public:
  // For the old pod to go, and for the new one to be ready.
  static constexpr Duration kPodTime = 10min;

  // `queue` is told when a sandbox needs another step.
  Upgrader(const Context& context, SandboxPods& pods, Keeper& keeper, WorkQueue& queue)
      : context_(context), pods_(pods), keeper_(keeper), queue_(queue) {}

  // Takes one step, and puts what came of it in `status`. `pod` may be null.
  Task<Result<>> step(ObjectPtr sandbox, ObjectPtr pod, Json& status);
  // Stops waiting for its hook, if one is running.
  void forget(const Key& key) { hooks_.erase(key); }

 private:
  // A hook runs beside the queue, so that it holds up neither its sandbox's end nor a worker.
  struct Hook {
    std::string id;
    std::optional<Result<>> outcome;
    TaskGroup running;
  };

  plan::Upgrade::Pod judge(const Object& sandbox, const ObjectPtr& pod, Readiness& readiness);
  Task<> run(Hook& hook, ObjectPtr sandbox, ObjectPtr pod, std::string name);
  Task<> save(Hook& hook, ObjectPtr sandbox, ObjectPtr pod);

  Context context_;
  SandboxPods& pods_;
  Keeper& keeper_;
  WorkQueue& queue_;
  std::map<Key, Hook> hooks_;
};

}  // namespace sandbar::kruise

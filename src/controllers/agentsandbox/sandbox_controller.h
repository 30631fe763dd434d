#pragma once

#include <vector>

#include "controllers/agentsandbox/handed_env.h"
#include "controllers/agentsandbox/status.h"
#include "controllers/checkpoint_collector.h"
#include "controllers/keeper.h"
#include "controllers/rush.h"
#include "plan/lifecycle.h"
#include "store/index.h"
#include "store/work_queue.h"

namespace sandbar::agentsandbox {

// Gives each Sandbox its pod, volumes and Service, reports on them, and suspends or ends it when
// its time has come.
class SandboxController {
 public:
  SandboxController(const Context& context, HandedEnv& env, Rush& rush);
  void start() {
    queue_.start();
    collector_.start();
  }

 private:
  void child_changed(const ObjectPtr& before, const ObjectPtr& after);
  Task<Result<>> reconcile(Key key);
  Task<Result<>> expire(ObjectPtr sandbox, plan::Step step);
  // Each fills in its part of `found`.
  Task<Result<>> provide(ObjectPtr sandbox, Findings& found);
  Task<Result<>> provide_pod(ObjectPtr sandbox, Findings& found);
  Task<Result<>> pause_or_resume(ObjectPtr sandbox, Findings& found);
  Task<Result<>> restore(ObjectPtr sandbox, Findings& found);
  Task<Result<>> provide_service(ObjectPtr sandbox, Findings& found);
  // Null if there is none.
  Task<Result<ObjectPtr>> find_pod(ObjectPtr sandbox);
  // Notes the pod's name, and suspends a Sandbox that is idle.
  Task<Result<>> annotate(ObjectPtr sandbox, const Findings& found);

  Context context_;
  HandedEnv& env_;
  Cache& sandboxes_;
  Cache& pods_;
  Cache& services_;
  Cache& volume_claims_;
  Index pods_by_owner_;
  Keeper keeper_;
  CheckpointCollector collector_;
  WorkQueue queue_;
  std::vector<Subscription> listening_;
};

}  // namespace sandbar::agentsandbox

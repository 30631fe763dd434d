#pragma once

#include <vector>

#include "controllers/kruise/pauser.h"
#include "controllers/kruise/recycler.h"
#include "controllers/kruise/upgrader.h"
#include "plan/lifecycle.h"

namespace sandbar::kruise {

// Gives each Sandbox its pod and volumes, carries out changes to it, reports on it, and removes it
// at its shutdownTime.
class SandboxController {
 public:
  SandboxController(const Context& context, AgentInit& agents);
  void start() { queue_.start(); }
  Keeper& keeper() { return keeper_; }

 private:
  void sandbox_changed(const ObjectPtr& before, const ObjectPtr& after);
  Task<Result<>> reconcile(Key key);
  // `pod` is any of its name, or null.
  Task<Result<>> live(ObjectPtr sandbox, ObjectPtr pod, Json status);
  Task<Result<>> follow(ObjectPtr sandbox, ObjectPtr pod, Json& status);
  Task<Result<>> finalize(ObjectPtr sandbox);
  Task<Result<>> write_status(ObjectPtr sandbox, Json status);

  Context context_;
  Cache& sandboxes_;
  SandboxPods pods_;
  Keeper keeper_;
  WorkQueue queue_;
  Pauser pauser_;
  Upgrader upgrader_;
  Recycler recycler_;
  std::vector<Subscription> listening_;
};

}  // namespace sandbar::kruise

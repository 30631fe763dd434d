#pragma once

#include "controllers/agent_init.h"
#include "store/work_queue.h"

namespace sandbar::kruise {

// Gives each Sandbox its pod and volumes, reports on them, and removes it at its shutdownTime.
class SandboxController {
 public:
  SandboxController(const Context& context, AgentInit& agents);
  void start() { queue_.start(); }

 private:
  void sandbox_changed(const ObjectPtr& before, const ObjectPtr& after);
  Task<Result<>> reconcile(Key key);
  Task<Result<>> finalize(ObjectPtr sandbox);
  Task<Result<>> create_volume_claims(ObjectPtr sandbox, JsonView templates);
  Task<Result<>> create_pod(ObjectPtr sandbox);
  Task<Result<>> follow_pod(ObjectPtr sandbox, ObjectPtr pod, Json& status);
  Task<Result<>> initialise(ObjectPtr sandbox, ObjectPtr pod, Json& status);
  Task<Result<>> write_status(ObjectPtr sandbox, Json status);
  Task<Result<>> copy_metadata(ObjectPtr pod, Json wanted, Json& status);
  void report_unready(Json& status, std::string reason, std::string message) const;

  Context context_;
  AgentInit& agents_;
  Cache& sandboxes_;
  Cache& pods_;
  Cache& injection_configs_;
  Cache& templates_;
  WorkQueue queue_;
  std::vector<Subscription> listening_;
};

}  // namespace sandbar::kruise

#pragma once

#include <string>

#include "controllers/agent_init.h"

namespace sandbar::kruise {

// What a pod's state means for its Sandbox's Ready condition.
struct Readiness {
  bool ready = false;
  std::string reason = "PodReady";
  std::string message;
  Result<> outcome;  // A failure that is worth another try.

  [[nodiscard]] bool is_broken() const { return reason == "StartContainerFailed"; }
};
// Sets that condition, and the status's message.
void report(Json& status, const Readiness& readiness, Time now);
// Passes on the pod's word that its machine has lost its memory.
void note_memory_loss(Json& status, const Object& pod, Time now);

// Makes, follows and removes Sandboxes' pods, for every stage of a Sandbox's life.
class SandboxPods {
 public:
  static constexpr int64_t kOwnGrace = -1;

  SandboxPods(const Context& context, AgentInit& agents);

  Cache& cache() { return pods_; }
  // Of a Sandbox or a SandboxSet.
  [[nodiscard]] Result<Json> blueprint(const Object& source) const;
  [[nodiscard]] PodAddress address_of(const Object& sandbox, const Object& pod) const;
  [[nodiscard]] bool runs_agent(const Object& sandbox, const Object& pod) const;

  // With its volumes. kConflict means that the cache is behind.
  Task<Result<>> create(ObjectPtr sandbox);
  // Fails with kConflict unless `sandbox` is as it is stored. Call it before harming a pod: a
  // leader whose cache is behind would undo what another has done since.
  Task<Result<>> confirm(ObjectPtr sandbox);
  // Only if confirm() agrees.
  Task<Result<>> remove(ObjectPtr sandbox, ObjectPtr pod, int64_t grace_seconds = kOwnGrace);
  // Gives the pod its labels, its checkpoint's files and its agent's init, and records it in
  // `status`.
  Task<Readiness> observe(ObjectPtr sandbox, ObjectPtr pod, Json& status);

 private:
  Task<Result<bool>> restore(ObjectPtr sandbox, ObjectPtr pod);
  Task<Result<>> create_volume_claims(ObjectPtr sandbox, JsonView templates);
  Task<Result<>> initialise(ObjectPtr sandbox, ObjectPtr pod, Json& status);
  Task<Result<>> copy_metadata(ObjectPtr sandbox, ObjectPtr pod, Json& status);

  Context context_;
  AgentInit& agents_;
  Cache& pods_;
  Cache& injection_configs_;
  Cache& templates_;
};

}  // namespace sandbar::kruise

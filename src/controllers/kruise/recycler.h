#pragma once

#include "controllers/kruise/sandbox_pods.h"
#include "store/work_queue.h"

namespace sandbar::kruise {

// Returns a used Sandbox to its SandboxSet, with a new pod and nothing of its last owner's. Its
// claim is stripped only once the old pod has gone, and kLifeAnnotation tells the new pod from it.
class Recycler {
 public:
  Recycler(const Context& context, SandboxPods& pods, WorkQueue& queue);

  // Takes one step. Gives the Sandbox for which `status` is to be written, or null if there is
  // none.
  Task<Result<ObjectPtr>> step(ObjectPtr sandbox, ObjectPtr pod, Json& status);

 private:
  Task<Result<ObjectPtr>> renew(ObjectPtr sandbox, ObjectPtr pod, ObjectPtr set, Json& status);
  Task<Result<ObjectPtr>> give_up(ObjectPtr sandbox, std::string reason, std::string message,
                                  Json& status);
  void note(Json& status, std::string_view reason, std::string message) const;

  Context context_;
  SandboxPods& pods_;
  WorkQueue& queue_;
  Cache& sandboxes_;
  Cache& sets_;
};

}  // namespace sandbar::kruise

#pragma once

#include "controllers/context.h"
#include "store/work_queue.h"

namespace sandbar::kruise {

// Marks each new Checkpoint and SandboxUpdateOps as Failed, and says why. Admission refuses them,
// but a cluster may have no webhook.
class RefusalController {
 public:
  explicit RefusalController(const Context& context);
  void start();

 private:
  // Its cache is its own, so that nothing waits for a CRD that an older installation lacks.
  struct Refuser {
    Refuser(const Context& context, std::string_view plural);
    Task<Result<>> reconcile(Key key);

    Executor& executor;
    Cache objects;
    WorkQueue queue;
    Subscription listening;
  };

  Refuser checkpoints_;
  Refuser upgrades_;
};

}  // namespace sandbar::kruise

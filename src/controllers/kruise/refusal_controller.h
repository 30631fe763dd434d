#pragma once

#include "controllers/context.h"
#include "store/work_queue.h"

namespace sandbar::kruise {

// Marks each new Checkpoint as Failed, and says why. Admission refuses them, but a cluster may have
// no webhook.
class RefusalController {
 public:
  explicit RefusalController(const Context& context);
  void start() { queue_.start(); }

 private:
  Task<Result<>> reconcile(Key key);

  Cache checkpoints_;  // Its own, so that nothing waits for a CRD that an older installation lacks.
  WorkQueue queue_;
  Subscription listening_;
};

}  // namespace sandbar::kruise

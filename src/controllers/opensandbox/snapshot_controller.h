#pragma once

#include "controllers/context.h"
#include "store/work_queue.h"

namespace sandbar::opensandbox {

// Says on each new SandboxSnapshot that none can be taken, where no admission could refuse it.
class SnapshotController {
 public:
  explicit SnapshotController(const Context& context);
  void start() { queue_.start(); }

 private:
  Task<Result<>> reconcile(Key key);

  Executor& executor_;
  Cache& snapshots_;
  WorkQueue queue_;
  Subscription listening_;
};

}  // namespace sandbar::opensandbox

#pragma once

#include "controllers/checkpoint_collector.h"
#include "controllers/keeper.h"
#include "controllers/opensandbox/books.h"

namespace sandbar::opensandbox {

// Saves the files of each SandboxSnapshot's batch, and names them as images that a template can
// use.
class SnapshotController {
 public:
  // For the batch to have a pod that runs.
  static constexpr Duration kPatience = 10min;

  SnapshotController(const Context& context, Books& books, Keeper& keeper);
  void start();

 private:
  Task<Result<>> reconcile(Key key);
  // Gives false if it must wait. Keeps `snapshot` as last written.
  Task<Result<bool>> take(ObjectPtr& snapshot);
  Task<Result<>> finalize(ObjectPtr snapshot);

  Context context_;
  Books& books_;
  Keeper& keeper_;
  Cache& snapshots_;
  CheckpointCollector collector_;
  WorkQueue queue_;
  Subscription listening_;
};

}  // namespace sandbar::opensandbox

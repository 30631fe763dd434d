#pragma once

#include "base/file.h"
#include "store/cache.h"
#include "store/work_queue.h"

namespace sandbar::node {

// For a Pod into which `claim` is mounted while it runs: it then counts as using the claim.
Json holding_patch(const Object& claim);

// Binds each PersistentVolumeClaim to a folder named by its uid. A finalizer keeps a deleted claim
// until no pod uses it and the folder has gone.
class Claims {
 public:
  Claims(Executor& executor, Caches& caches, Path folder);

  // Once the caches have filled.
  void begin() { queue_.start(); }

 private:
  Task<Result<>> reconcile(Key key);
  Task<Result<>> bind(ObjectPtr claim);
  Task<Result<>> release(ObjectPtr claim);
  Task<Result<>> remove_folder(std::string uid);
  Task<> remove_orphan(std::string uid);
  [[nodiscard]] bool in_use(const Object& claim) const;

  Executor& executor_;
  Cache& claims_;
  Cache& pods_;
  Path folder_;
  WorkQueue queue_;
  TaskGroup removals_;
  Subscription claim_changes_;
  Subscription pod_changes_;
};

}  // namespace sandbar::node

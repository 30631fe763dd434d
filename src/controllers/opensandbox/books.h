#pragma once

#include <map>
#include <set>
#include <vector>

#include "controllers/opensandbox/batch_view.h"
#include "controllers/opensandbox/pool_book.h"
#include "store/index.h"
#include "store/work_queue.h"

namespace sandbar::opensandbox {

struct Queues {
  WorkQueue pools;
  WorkQueue batches;
  WorkQueue holdings;  // The name is "<pool>/<holder>".
};

// Follows the caches for all of the dialect's controllers, and wakes those that a change concerns.
// A change to a pod takes constant time, and the larger the object that it wakes, the longer that
// waits for more.
class Books {
 public:
  Books(const Context& context, Queues& work);

  // Each is null if there is none.
  [[nodiscard]] PoolBookPtr pool(const Key& key) const;
  [[nodiscard]] BatchViewPtr batch(const Key& key) const;
  [[nodiscard]] ObjectPtr pod(const Key& key) const;
  // The pods that a pool or an unpooled batch controls. Not valid across a co_await.
  [[nodiscard]] const Index::Objects& pods_of_pool(const Object& pool) const;
  [[nodiscard]] const Index::Objects& pods_of_batch(const Object& batch) const;

  void wake_batch_soon(const Key& key);
  void wake_pool_soon(const PoolBook& book);
  void wake_holding(const PoolBook& book, std::string_view holder, Duration delay = {});

  Queues& queues;
  Cache& pools;
  Cache& batches;
  Cache& pool_pods;
  Cache& batch_pods;

 private:
  void pool_changed(const ObjectPtr& before, const ObjectPtr& after);
  void read_ledger(PoolBook& book);
  void batch_changed(const ObjectPtr& before, const ObjectPtr& after);
  void pool_pod_changed(const ObjectPtr& before, const ObjectPtr& after);
  void batch_pod_changed(const ObjectPtr& before, const ObjectPtr& after);
  // For news that no further step waits on.
  void wake_batch_in_time(const Key& key);
  void mark_unread(PoolBook& book, const Key& batch);

  Executor& executor_;
  Index by_pool_;
  Index by_batch_;
  std::map<Key, PoolBookPtr> books_;
  std::map<Key, BatchViewPtr> views_;
  std::map<Key, std::set<Key>> askers_;  // The batches of each pool, whether it exists or not.
  std::vector<Subscription> listening_;
};

}  // namespace sandbar::opensandbox

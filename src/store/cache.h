#pragma once

#include <functional>
#include <map>
#include <memory>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "base/async.h"
#include "store/store.h"

namespace sandbar {

// The selected objects of one kind, kept current by a watch and shared by all who need that kind.
// Writes made through it show in it as soon as they return, so a writer never acts on a state older
// than its own last write. For its executor's thread alone.
class Cache {
 public:
  // `before` is null for a new object and `after` for a removed one. Both always have one uid.
  // It may run inside a write, so it should only note what to do, as WorkQueue::add does.
  using Listener = std::function<void(const ObjectPtr& before, const ObjectPtr& after)>;

  // With `earlier`, it lists only once that one has filled.
  Cache(Executor& executor, Store& store, const Kind& kind, ListOptions selection = {},
        Cache* earlier = nullptr);

  [[nodiscard]] const Kind& kind() const { return kind_; }
  [[nodiscard]] bool synced() const { return synced_; }
  Task<> wait_synced();
  // Until it has, it will show at least all that is in the store now.
  [[nodiscard]] bool has_asked() const { return asked_; }

  // Null if there is none.
  [[nodiscard]] ObjectPtr find(const Key& key) const;
  [[nodiscard]] const std::map<Key, ObjectPtr>& all() const { return objects_; }
  // Calls `listener` for each object that is here now, and then for each change.
  Subscription listen(Listener listener);

  // As the Store's.
  Task<Result<ObjectPtr>> create(Object object);
  Task<Result<ObjectPtr>> update(Object object);
  Task<Result<ObjectPtr>> patch(Key key, Json patch);
  // Writes nothing if `object` has that status already.
  Task<Result<ObjectPtr>> set_status(ObjectPtr object, Json status);
  // Removes that very object, never a later one of its name. That it has gone already is success.
  Task<Result<>> remove(ObjectPtr object, DeleteOptions options);
  // Not a default argument, which g++ 12 destroys twice within a co_await.
  Task<Result<>> remove(ObjectPtr object) { return remove(std::move(object), {}); }
  // Reads past the cache, and keeps what it finds.
  Task<Result<ObjectPtr>> refresh(Key key);

 private:
  void follow();
  Task<> follow_after(Cache& earlier);
  Result<ObjectPtr> keep(Result<ObjectPtr> written);
  void put(ObjectPtr object);
  void watched(uint64_t version);
  void drop(const Key& key);
  void replace(const Listing& listing);
  void announce(const ObjectPtr& before, const ObjectPtr& after);

  Executor& executor_;
  Store& store_;
  const Kind& kind_;
  ListOptions selection_;
  std::map<Key, ObjectPtr> objects_;
  uint64_t watched_version_ = 0;  // The watch has shown every write up to this one.
  // Our writes that took an object out of the selection, until the watch has caught up with them.
  std::map<Key, uint64_t> left_at_;
  std::map<uint64_t, std::shared_ptr<Listener>> listeners_;
  uint64_t next_listener_ = 0;
  bool asked_ = false;
  bool synced_ = false;
  Signal became_synced_;
  Subscription watch_;
  TaskGroup waiting_to_ask_;
};

// One cache for each kind and selection, made when first asked for.
class Caches {
 public:
  Caches(Executor& executor, Store& store) : executor_(executor), store_(store) {}

  Cache& of(const Kind& kind, const ListOptions& selection = {}, Cache* earlier = nullptr);
  // Of the objects that have a label, in kubectl's form, which must be valid.
  Cache& labelled(const Kind& kind, std::string_view selector, Cache* earlier = nullptr);
  // For what is not worth a cache.
  [[nodiscard]] Store& store() const { return store_; }
  // Ends when each cache made so far has filled.
  Task<> wait_synced();

 private:
  Executor& executor_;
  Store& store_;
  std::map<std::string, Cache> caches_;
};

}  // namespace sandbar

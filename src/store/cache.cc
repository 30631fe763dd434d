#include "store/cache.h"

namespace sandbar {
namespace {

ObjectPtr marked_as_deleting(const Object& object, JsonView mark) {
  auto marked = std::make_shared<Object>(object);
  for (const std::string_view field : {"deletionTimestamp", "deletionGracePeriodSeconds"}) {
    if (mark[field].present()) place(marked->json(), {"metadata", field}) = mark[field].json();
  }
  return marked;
}

}  // namespace

Cache::Cache(Executor& executor, Store& store, const Kind& kind, ListOptions selection,
             Cache* earlier)
    : executor_(executor),
      store_(store),
      kind_(kind),
      selection_(std::move(selection)),
      became_synced_(executor) {
  // What the watch will never speak of must not get in by being written.
  if (selection_.ns.empty() && kind.namespaced) selection_.ns = store.only_namespace();
  if (earlier == nullptr) {
    follow();
  } else {
    waiting_to_ask_.spawn(follow_after(*earlier));
  }
}

Task<> Cache::follow_after(Cache& earlier) {
  co_await earlier.wait_synced();
  follow();
}

void Cache::follow() {
  asked_ = true;
  Watcher watcher;
  watcher.replaced = [this](const Listing& listing) { replace(listing); };
  watcher.written = [this](const ObjectPtr& object) {
    put(object);
    watched(object->version());
  };
  watcher.removed = [this](const ObjectPtr& object) {
    watched(object->version());
    const ObjectPtr held = find(object->key());
    if (held && held->version() <= watched_version_) drop(held->key());
  };
  watch_ = store_.watch(kind_, selection_, std::move(watcher));
}

Task<> Cache::wait_synced() {
  while (!synced_) co_await became_synced_.wait();
}

ObjectPtr Cache::find(const Key& key) const {
  const auto found = objects_.find(key);
  return found == objects_.end() ? nullptr : found->second;
}

Subscription Cache::listen(Listener listener) {
  for (const auto& [key, object] : objects_) listener(nullptr, object);
  const uint64_t id = next_listener_++;
  listeners_.emplace(id, std::make_shared<Listener>(std::move(listener)));
  return Subscription([this, id] { listeners_.erase(id); });
}

Task<Result<ObjectPtr>> Cache::create(Object object) {
  co_return keep(co_await store_.create(kind_, std::move(object)));
}

Task<Result<ObjectPtr>> Cache::update(Object object) {
  co_return keep(co_await store_.update(kind_, std::move(object)));
}

Task<Result<ObjectPtr>> Cache::patch(Key key, Json patch) {
  co_return keep(co_await store_.patch(kind_, std::move(key), std::move(patch)));
}

Task<Result<ObjectPtr>> Cache::set_status(ObjectPtr object, Json status) {
  if (object->status().json() == status) co_return object;
  Object changed = *object;
  place(changed.json(), {"status"}) = std::move(status);
  co_return keep(co_await store_.update_status(kind_, std::move(changed)));
}

Task<Result<>> Cache::remove(ObjectPtr object, DeleteOptions options) {
  const Key key = object->key();
  options.uid = object->uid();
  const Result<> removed = co_await store_.remove(kind_, key, options);
  // Without a version, only another object of that name gives a conflict.
  const bool replaced = options.version == 0 && removed.failed_with(Code::kConflict);
  if (!removed && !removed.failed_with(Code::kNotFound) && !replaced) co_return removed;

  // Until the watch tells how it ended, it shows as being deleted.
  const ObjectPtr held = find(key);
  if (held && held->uid() == options.uid && !held->deleting()) {
    Json mark;
    int64_t grace = 0;
    if (&kind_ == &kinds::pod()) {
      const int64_t own = held->spec()["terminationGracePeriodSeconds"].integer();
      grace = std::clamp<int64_t>(options.grace_seconds.value_or(own), 0, INT32_MAX);
      place(mark, {"deletionGracePeriodSeconds"}) = grace;
    }
    place(mark, {"deletionTimestamp"}) = format_time(executor_.now() + std::chrono::seconds(grace));
    const ObjectPtr marked = marked_as_deleting(*held, mark);
    objects_[key] = marked;
    announce(held, marked);
  }
  co_return Result<>();
}

Task<Result<ObjectPtr>> Cache::refresh(Key key) {
  co_return keep(co_await store_.get(kind_, std::move(key)));
}

Result<ObjectPtr> Cache::keep(Result<ObjectPtr> written) {
  if (!written) return written;
  const ObjectPtr& object = *written;
  const Key key = object->key();
  const ObjectPtr held = find(key);
  // Kubernetes answers the write that takes off the last finalizer with the version before it.
  if (held && held->version() == object->version() && object->deleting() &&
      object->metadata()["finalizers"].items().empty() &&
      !held->metadata()["finalizers"].items().empty()) {
    objects_[key] = object;
    announce(held, object);
  }
  // If the watch is past this write, the object may have been removed since.
  if (object->version() <= watched_version_) return written;
  if (selection_.selects(*object)) {
    put(object);
  } else if (held && held->version() < object->version()) {
    left_at_[key] = object->version();
    drop(key);
  }
  return written;
}

void Cache::watched(uint64_t version) {
  watched_version_ = version;
  std::erase_if(left_at_, [version](const auto& entry) { return entry.second <= version; });
}

void Cache::put(ObjectPtr object) {
  const Key key = object->key();
  const auto left = left_at_.find(key);
  if (left != left_at_.end() && left->second > object->version()) return;
  ObjectPtr before = find(key);
  if (before && before->version() >= object->version()) return;
  if (before && before->uid() != object->uid()) {
    drop(key);
    before = nullptr;
  }
  // A lagging watch may yet show a write from before our deletion.
  if (before && before->deleting() && !object->deleting()) {
    object = marked_as_deleting(*object, before->metadata());
  }
  objects_[key] = object;
  announce(before, object);
}

void Cache::drop(const Key& key) {
  const auto removed = objects_.extract(key);
  announce(removed.mapped(), nullptr);
}

void Cache::replace(const Listing& listing) {
  // A store that was restored from a backup counts from an earlier version.
  if (listing.version < watched_version_) {
    left_at_.clear();
    std::map<Key, uint64_t> versions;
    for (const ObjectPtr& object : listing.items) versions[object->key()] = object->version();
    for (const auto& [key, object] : std::map(objects_)) {
      if (versions[key] != object->version()) drop(key);
    }
  }
  watched(listing.version);
  std::set<Key> listed;
  for (const ObjectPtr& object : listing.items) listed.insert(object->key());
  std::vector<Key> gone;
  for (const auto& [key, object] : objects_) {
    if (!listed.contains(key) && object->version() <= listing.version) gone.push_back(key);
  }
  for (const Key& key : gone) drop(key);
  for (const ObjectPtr& object : listing.items) put(object);
  synced_ = true;
  became_synced_.notify();
}

void Cache::announce(const ObjectPtr& before, const ObjectPtr& after) {
  // A listener may withdraw itself or another.
  for (auto next = listeners_.begin(); next != listeners_.end();) {
    const auto [id, listener] = *next;
    (*listener)(before, after);
    next = listeners_.upper_bound(id);
  }
}

Cache& Caches::of(const Kind& kind, const ListOptions& selection, Cache* earlier) {
  const std::string name = fmt::format("{} {} {} {}", kind.resource(), selection.ns, selection.name,
                                       selection.labels.text());
  return caches_.try_emplace(name, executor_, store_, kind, selection, earlier).first->second;
}

Cache& Caches::labelled(const Kind& kind, std::string_view selector, Cache* earlier) {
  return of(kind, {.labels = Selector::parse(selector).value()}, earlier);
}

Task<> Caches::wait_synced() {
  for (auto& entry : caches_) co_await entry.second.wait_synced();
}

}  // namespace sandbar

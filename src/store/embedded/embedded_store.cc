#include "store/embedded/embedded_store.h"

#include <map>
#include <set>

#include "objects/admission.h"
#include "objects/agentsandbox.h"
#include "objects/patch.h"
#include "objects/pod.h"
#include "store/embedded/database.h"
#include "store/work_queue.h"

namespace sandbar {
namespace {

constexpr size_t kGeneratedLength = 5;
constexpr size_t kMostObjectDepth = 64;
constexpr std::string_view kForegroundFinalizer = "foregroundDeletion";
constexpr std::string_view kOrphanFinalizer = "orphan";
constexpr int64_t kLongestGraceSeconds = int64_t{365} * 24 * 3600;

std::string describe(const Kind& kind, std::string_view name) {
  return fmt::format("{} {}", kind.resource(), quote(name));
}

// Makes `field` of `to` what it is in `from`, absent included.
void copy_field(Json& to, JsonView from, std::string_view field) {
  if (from[field].present()) {
    place(to, {field}) = from[field].json();
  } else {
    erase(to, {field});
  }
}

void copy_system_metadata(Object& to, JsonView from) {
  for (const std::string_view field : {"uid", "resourceVersion", "generation", "creationTimestamp",
                                       "deletionTimestamp", "deletionGracePeriodSeconds"}) {
    copy_field(place(to.json(), {"metadata"}), from, field);
  }
}

// Whether an object that is marked for deletion has nothing more to wait for.
bool may_go(const Object& object) {
  return object.deleting() && object.metadata()["finalizers"].items().empty() &&
         object.metadata()["deletionGracePeriodSeconds"].integer() == 0;
}

bool is_held_by(const Object& object, std::string_view finalizer) {
  return object.deleting() &&
         std::ranges::count(object.metadata()["finalizers"].strings(), finalizer) > 0;
}

// Until they have gone, or have been let go.
bool awaits_dependents(const Object& object) {
  return is_held_by(object, kForegroundFinalizer) || is_held_by(object, kOrphanFinalizer);
}

bool blocks_deletion_of(const Object& dependent, std::string_view uid) {
  return std::ranges::any_of(
      dependent.metadata()["ownerReferences"].items(), [uid](JsonView owner) {
        return owner["uid"].text() == uid && owner["blockOwnerDeletion"].flag();
      });
}

Object without_owner(Object dependent, std::string_view uid) {
  JsonArray& owners = place_array(dependent.json(), {"metadata", "ownerReferences"});
  const auto gone =
      std::ranges::remove(owners, uid, [](JsonView owner) { return owner["uid"].text(); });
  owners.erase(gone.begin(), gone.end());
  if (owners.empty()) erase(dependent.json(), {"metadata", "ownerReferences"});
  return dependent;
}

int64_t grace_of(const Kind& kind, const Object& object, const DeleteOptions& options) {
  const std::string_view phase = object.status()["phase"].text();
  if (&kind != &kinds::pod() || phase == "Succeeded" || phase == "Failed") return 0;
  const int64_t own = object.spec()["terminationGracePeriodSeconds"].integer();
  return std::clamp<int64_t>(options.grace_seconds.value_or(own), 0, kLongestGraceSeconds);
}

// Such objects are kept, so that the same manifests work on both stores, and say what they lack.
void note_what_is_lost(const Kind& kind, Object& object) {
  const std::string_view lost = agentsandbox::lost_without_network(kind, object);
  if (lost.empty()) {
    erase(object.json(), {"metadata", "annotations", agentsandbox::kNoEffectAnnotation});
  } else {
    object.set_annotation(agentsandbox::kNoEffectAnnotation, lost);
  }
}

class EmbeddedStore final : public Store {
 public:
  EmbeddedStore(Executor& executor, std::unique_ptr<Database> database, StoreHooks hooks)
      : executor_(executor),
        database_(std::move(database)),
        hooks_(std::move(hooks)),
        collector_(executor, "remove what was owned by", 1,
                   std::bind_front(&EmbeddedStore::collect, this)) {}

  Result<> load() {
    const auto read_row = [this](std::string_view resource, std::string_view text) -> Result<> {
      TRY_ASSIGN(const Kind* kind, kinds::named(resource));
      TRY_ASSIGN(Json json, parse_json(text));
      remember(*kind, std::make_shared<Object>(std::move(json)), text.size());
      return {};
    };
    TRY_ASSIGN(version_, database_->load(read_row));
    collector_.start();
    return {};
  }

  Task<Result<ObjectPtr>> get(const Kind& kind, Key key) override { co_return find(kind, key); }

  Task<Result<Listing>> list(const Kind& kind, ListOptions options) override {
    co_return listing(kind, options);
  }

  Subscription watch(const Kind& kind, ListOptions options, Watcher watcher) override {
    auto shared = std::make_shared<Watch>(Watch{std::move(watcher), std::move(options)});
    const uint64_t id = next_watcher_++;
    tables_[&kind].watchers.emplace(id, shared);
    executor_.post([weak = std::weak_ptr(shared), first = listing(kind, shared->options)] {
      if (const auto alive = weak.lock()) alive->replaced(first);
    });
    return Subscription([this, &kind, id] { tables_[&kind].watchers.erase(id); });
  }

  Task<Result<ObjectPtr>> create(const Kind& kind, Object object) override {
    const std::string prefix = object.metadata()["generateName"].string();
    if (object.name().empty() && !prefix.empty()) {
      do {
        place(object.json(), {"metadata", "name"}) =
            prefix.substr(0, 63 - kGeneratedLength) + random_name(executor_, kGeneratedLength);
      } while (tables_[&kind].objects.contains(object.key()));
    }
    if (kind.has_status) erase(object.json(), {"status"});
    CO_TRY(convert(kind, object));
    const Json system = JsonObject{{"uid", random_uuid(executor_)},
                                   {"generation", 1},
                                   {"creationTimestamp", format_time(executor_.now())}};
    copy_system_metadata(object, system);
    CO_TRY(check(kind, object, nullptr));
    if (tables_[&kind].objects.contains(object.key())) {
      co_return fail(Code::kAlreadyExists, "{} already exists", describe(kind, object.name()));
    }
    if (bytes_ >= hooks_.most_bytes) {
      co_return fail(Code::kNoSpace, "the store is at its limit of {} MiB of objects",
                     hooks_.most_bytes >> 20U);
    }
    if (&kind == &kinds::pod()) place(object.json(), {"status", "phase"}) = "Pending";
    co_return commit(kind, std::move(object));
  }

  Task<Result<ObjectPtr>> update(const Kind& kind, Object object) override {
    CO_TRY_ASSIGN(const ObjectPtr stored, find_unchanged(kind, object));
    CO_TRY(convert(kind, object));
    co_return change(kind, stored, std::move(object));
  }

  Task<Result<ObjectPtr>> update_status(const Kind& kind, Object object) override {
    if (!kind.has_status) co_return fail(Code::kNotFound, "{} have no status", kind.resource());
    CO_TRY_ASSIGN(const ObjectPtr stored, find_unchanged(kind, object));
    CO_TRY(convert(kind, object));
    Object changed = *stored;
    copy_field(changed.json(), object.json(), "status");
    CO_TRY(check(kind, changed, stored.get()));
    if (changed.json() == stored->json()) co_return stored;
    co_return commit(kind, std::move(changed));
  }

  Task<Result<ObjectPtr>> patch(const Kind& kind, Key key, Json patch) override {
    CO_TRY_ASSIGN(const ObjectPtr stored, find(kind, key));
    Object patched = *stored;
    merge_patch(patched.json(), patch);
    if (patched.key() != key) {
      co_return fail(Code::kInvalid, "a patch cannot rename {}", describe(kind, key.name));
    }
    if (patched.metadata()["resourceVersion"].present()) CO_TRY(find_unchanged(kind, patched));
    co_return change(kind, stored, std::move(patched));
  }

  Task<Result<>> remove(const Kind& kind, Key key, DeleteOptions options) override {
    CO_TRY_ASSIGN(const ObjectPtr stored, find(kind, key));
    if ((!options.uid.empty() && options.uid != stored->uid()) ||
        (options.version != 0 && options.version != stored->version())) {
      co_return conflict(kind, key.name);
    }
    const int64_t grace = grace_of(kind, *stored, options);
    const int64_t earlier_grace = stored->metadata()["deletionGracePeriodSeconds"].integer();
    if (stored->deleting() && grace >= earlier_grace) co_return Result<>();
    // A shorter grace still counts from the first request.
    const Time asked = time_of(stored->metadata()["deletionTimestamp"]).value_or(executor_.now()) -
                       std::chrono::seconds(earlier_grace);
    Object marked = *stored;
    Json& metadata = place(marked.json(), {"metadata"});
    place(metadata, {"deletionTimestamp"}) =
        format_time(std::max(executor_.now(), asked + std::chrono::seconds(grace)));
    place(metadata, {"deletionGracePeriodSeconds"}) = grace;
    if (!stored->deleting()) place(metadata, {"generation"}) = stored->generation() + 1;
    if (options.foreground && dependents_.contains(stored->uid()) && !awaits_dependents(marked)) {
      place_array(metadata, {"finalizers"}).emplace_back(kForegroundFinalizer);
    }
    CO_TRY(commit(kind, std::move(marked)));
    co_return Result<>();
  }

 private:
  struct Watch : Watcher {
    ListOptions options;
  };
  struct Table {
    std::map<Key, ObjectPtr> objects;
    std::map<Key, size_t> sizes;
    std::map<uint64_t, std::shared_ptr<Watch>> watchers;
  };
  using Place = std::pair<const Kind*, Key>;

  static Error conflict(const Kind& kind, std::string_view name) {
    return fail(Code::kConflict, "{} has changed since it was read", describe(kind, name));
  }

  Result<ObjectPtr> find(const Kind& kind, const Key& key) {
    const auto& objects = tables_[&kind].objects;
    if (const auto found = objects.find(key); found != objects.end()) return found->second;
    return fail(Code::kNotFound, "{} not found", describe(kind, key.name));
  }

  // The stored object, if `read` was copied from it as it is now.
  Result<ObjectPtr> find_unchanged(const Kind& kind, const Object& read) {
    TRY_ASSIGN(ObjectPtr stored, find(kind, read.key()));
    if (!read.metadata()["resourceVersion"].present()) {
      return fail(Code::kInvalid, "metadata.resourceVersion is required for an update");
    }
    if (read.version() != stored->version() ||
        (!read.uid().empty() && read.uid() != stored->uid())) {
      return conflict(kind, read.name());
    }
    return stored;
  }

  Listing listing(const Kind& kind, const ListOptions& options) {
    Listing found{.version = version_};
    for (const auto& [key, object] : tables_[&kind].objects) {
      if (options.selects(*object)) found.items.push_back(object);
    }
    return found;
  }

  Result<> apply_rules(const Kind& kind, Object& object, const Object* before) const {
    if (object["apiVersion"].text() != kind.api_version() || object["kind"].text() != kind.name) {
      return fail(Code::kInvalid, "apiVersion and kind must be {} and {}", kind.api_version(),
                  kind.name);
    }
    // There is one node, so there is no scheduler.
    if (&kind == &kinds::pod() && object.spec().json().is_object() &&
        !object.spec()["nodeName"].present()) {
      place(object.json(), {"spec", "nodeName"}) = pod::kEmbeddedNode;
    }
    TRY(admit(kind, object, before));
    note_what_is_lost(kind, object);
    const bool new_spec = before == nullptr || before->spec().json() != object.spec().json();
    return new_spec && hooks_.admit ? hooks_.admit(kind, object, before) : Result<>();
  }

  Result<> check(const Kind& kind, Object& object, const Object* before) const {
    return as_refusal(apply_rules(kind, object, before), object);
  }

  Result<> convert(const Kind& kind, Object& object) const {
    if (object["apiVersion"].text() == kind.api_version()) return {};
    return as_refusal(hooks_.convert(kind, object), object);
  }

  Result<ObjectPtr> change(const Kind& kind, const ObjectPtr& stored, Object object) {
    copy_system_metadata(object, stored->metadata());
    if (kind.has_status) copy_field(object.json(), stored->json(), "status");
    TRY(check(kind, object, stored.get()));
    if (object.json() == stored->json()) return stored;
    if (object.spec().json() != stored->spec().json()) {
      place(object.json(), {"metadata", "generation"}) = stored->generation() + 1;
    }
    return commit(kind, std::move(object));
  }

  // The one way in which anything changes: on disk, then in memory, then for watchers.
  Result<ObjectPtr> commit(const Kind& kind, Object object) {
    const Key key = object.key();
    const bool removal = may_go(object);
    place(object.json(), {"metadata", "resourceVersion"}) = std::to_string(version_ + 1);
    const std::string text = removal ? "" : to_json(object.json());
    if (removal) {
      TRY(database_->erase(kind.resource(), key, version_ + 1));
    } else {
      if (text.size() > kMostObjectBytes) {
        return fail(Code::kTooLarge, "{} is larger than 1.5 MiB", describe(kind, key.name));
      }
      // What is stored must open again, and be readable inside a list.
      if (depth_of(object.json()) > kMostObjectDepth) {
        return fail(Code::kInvalid, "{} is nested deeper than {} levels", describe(kind, key.name),
                    kMostObjectDepth);
      }
      TRY(database_->put(kind.resource(), key, version_ + 1, text));
    }
    ++version_;

    ObjectPtr written = std::make_shared<Object>(std::move(object));
    const ObjectPtr previous = forget(kind, key);
    if (!removal) {
      remember(kind, written, text.size());
    } else if (dependents_.contains(written->uid())) {
      collector_.add({"uid", std::string(written->uid())});
    }
    for (const auto& [id, watcher] : tables_[&kind].watchers) {
      const bool shown = !removal && watcher->options.selects(*written);
      if (!shown && !(previous && watcher->options.selects(*previous))) continue;
      executor_.post([weak = std::weak_ptr(watcher), written, shown] {
        if (const auto alive = weak.lock()) (shown ? alive->written : alive->removed)(written);
      });
    }
    return written;
  }

  void remember(const Kind& kind, const ObjectPtr& object, size_t size) {
    tables_[&kind].objects[object->key()] = object;
    tables_[&kind].sizes[object->key()] = size;
    bytes_ += size;
    if (awaits_dependents(*object)) {
      awaiting_.emplace(object->uid(), Place(&kind, object->key()));
      collector_.add({"uid", std::string(object->uid())});
    } else {
      live_uids_.emplace(object->uid());
    }
    for (const JsonView owner : object->metadata()["ownerReferences"].items()) {
      const std::string uid = owner["uid"].string();
      dependents_[uid].emplace(&kind, object->key());
      if (!live_uids_.contains(uid)) collector_.add({"uid", uid});
    }
  }

  // Gives what it held, if anything.
  ObjectPtr forget(const Kind& kind, const Key& key) {
    const auto entry = tables_[&kind].objects.extract(key);
    if (!entry) return nullptr;
    bytes_ -= tables_[&kind].sizes.extract(key).mapped();
    live_uids_.erase(std::string(entry.mapped()->uid()));
    awaiting_.erase(std::string(entry.mapped()->uid()));
    for (const JsonView owner : entry.mapped()->metadata()["ownerReferences"].items()) {
      const auto owned = dependents_.find(owner["uid"].text());
      if (owned == dependents_.end()) continue;
      owned->second.erase({&kind, key});
      if (awaiting_.contains(owned->first)) collector_.add({"uid", owned->first});
      if (owned->second.empty()) dependents_.erase(owned);
    }
    return entry.mapped();
  }

  // The owner of that uid, if it waits for its dependents.
  ObjectPtr awaiting(std::string_view uid) {
    const auto found = awaiting_.find(uid);
    return found == awaiting_.end() ? nullptr : *find(*found->second.first, found->second.second);
  }

  bool is_spared(const Object& dependent) {
    return std::ranges::any_of(dependent.metadata()["ownerReferences"].items(),
                               [this](JsonView reference) {
                                 const ObjectPtr owner = awaiting(reference["uid"].text());
                                 return owner ? is_held_by(*owner, kOrphanFinalizer)
                                              : live_uids_.contains(reference["uid"].text());
                               });
  }

  Task<Result<>> collect(Key owner) {
    const std::string& uid = owner.name;
    if (live_uids_.contains(uid)) co_return Result<>();
    const DeleteOptions as_its_owner{.foreground = awaiting_.contains(uid)};
    bool blocked = false;
    const auto owned = dependents_.find(uid);
    const std::set<Place> places = owned == dependents_.end() ? std::set<Place>() : owned->second;
    for (const Place& dependent : places) {
      // It may have been given to another since the last turn.
      const auto still = dependents_.find(uid);
      if (still == dependents_.end() || !still->second.contains(dependent)) continue;
      CO_TRY_ASSIGN(const ObjectPtr object, find(*dependent.first, dependent.second));
      if (is_spared(*object)) {
        CO_TRY(commit(*dependent.first, without_owner(*object, uid)));
      } else {
        blocked = blocked || blocks_deletion_of(*object, uid);
        CO_TRY(co_await remove(*dependent.first, dependent.second, as_its_owner));
      }
      co_await next_turn(executor_);
    }
    co_return blocked ? Result<>() : release(uid);
  }

  // Lets an owner go that was waiting for its dependents.
  Result<> release(std::string_view uid) {
    const auto waiting = awaiting_.find(uid);
    if (waiting == awaiting_.end()) return {};
    const auto [kind, key] = waiting->second;
    TRY_ASSIGN(const ObjectPtr stored, find(*kind, key));
    std::vector<std::string> finalizers = stored->metadata()["finalizers"].strings();
    std::erase(finalizers, kForegroundFinalizer);
    std::erase(finalizers, kOrphanFinalizer);
    Object released = *stored;
    place(released.json(), {"metadata", "finalizers"}) = json_of(finalizers);
    TRY(commit(*kind, std::move(released)));
    return {};
  }

  Executor& executor_;
  std::unique_ptr<Database> database_;
  StoreHooks hooks_;
  uint64_t version_ = 0;
  size_t bytes_ = 0;
  uint64_t next_watcher_ = 0;
  std::map<const Kind*, Table> tables_;
  std::set<std::string, std::less<>> live_uids_;
  std::map<std::string, Place, std::less<>> awaiting_;  // Those of awaits_dependents(): not live.
  std::map<std::string, std::set<Place>, std::less<>> dependents_;  // By owner's uid.
  WorkQueue collector_;
};

}  // namespace

Result<std::unique_ptr<Store>> open_embedded_store(Executor& executor, const Path& file,
                                                   StoreHooks hooks) {
  TRY_ASSIGN(auto database, Database::open(executor, file));
  auto store = std::make_unique<EmbeddedStore>(executor, std::move(database), std::move(hooks));
  TRY(store->load());
  return std::unique_ptr<Store>(std::move(store));
}

}  // namespace sandbar

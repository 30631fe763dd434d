#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "base/error.h"
#include "base/executor.h"
#include "base/task.h"
#include "objects/kinds.h"
#include "objects/object.h"
#include "objects/selector.h"

namespace sandbar {

struct Listing {
  std::vector<ObjectPtr> items;  // By namespace, then name.
  uint64_t version = 0;          // It shows every write up to this one.
};

struct ListOptions {
  std::string ns;  // Empty for all.
  Selector labels;
  std::string name;  // Empty for all.

  [[nodiscard]] bool selects(const Object& object) const {
    return (ns.empty() || object.ns() == ns) && (name.empty() || object.name() == name) &&
           labels.matches(object.metadata()["labels"]);
  }
};

struct DeleteOptions {
  // Preconditions, where given. One that fails is kConflict.
  std::string uid;
  uint64_t version = 0;
  // Pods alone have a grace period. 0 removes one at once.
  std::optional<int64_t> grace_seconds;
  // It stays, marked and with the finalizer foregroundDeletion, until what it owns has gone.
  bool foreground = false;
};

// Called on the store's executor, never from within a call to the store.
struct Watcher {
  // First, and again whenever events were missed.
  std::function<void(const Listing&)> replaced;
  std::function<void(const ObjectPtr&)> written;
  // The last state, at the version of its removal.
  std::function<void(const ObjectPtr&)> removed;
};

// The one seam for state, with Kubernetes' semantics. A write that has returned is durable.
// Failures: kNotFound, kAlreadyExists, kConflict (a stale resourceVersion), kInvalid, kForbidden,
// kTooLarge, kNoSpace, kUnavailable. For its executor's thread alone.
class Store {
 public:
  virtual ~Store() = default;

  // If not empty, lists and watches that name no namespace keep to this one.
  [[nodiscard]] virtual std::string_view only_namespace() const { return {}; }

  virtual Task<Result<ObjectPtr>> get(const Kind& kind, Key key) = 0;
  virtual Task<Result<Listing>> list(const Kind& kind, ListOptions options) = 0;
  // An object that leaves the selection is reported as removed.
  virtual Subscription watch(const Kind& kind, ListOptions options, Watcher watcher) = 0;

  // Honours generateName, applies defaults, and drops the status of a kind that has one.
  virtual Task<Result<ObjectPtr>> create(const Kind& kind, Object object) = 0;
  // Both need the resourceVersion that was read. The first writes all but the status, the second
  // the status alone. A write that changes nothing keeps the version and sends no event.
  virtual Task<Result<ObjectPtr>> update(const Kind& kind, Object object) = 0;
  virtual Task<Result<ObjectPtr>> update_status(const Kind& kind, Object object) = 0;
  // A JSON merge patch (RFC 7386) of all but the status. Conditional if it names a resourceVersion.
  virtual Task<Result<ObjectPtr>> patch(const Kind& kind, Key key, Json patch) = 0;
  // An object with finalizers, or an unfinished pod with a grace period, is only marked with a
  // deletionTimestamp. What an object owns is removed after it.
  virtual Task<Result<>> remove(const Kind& kind, Key key, DeleteOptions options) = 0;
};

}  // namespace sandbar

#include "controllers/opensandbox/pool_status.h"

#include <algorithm>

#include "base/digest.h"
#include "base/encoding.h"
#include "objects/opensandbox.h"
#include "objects/patch.h"

namespace sandbar::opensandbox {
namespace {

// Whether `actual` has all that `wanted` has. A pod has more than its template: defaults, and what
// admission adds.
bool has_all_of(JsonView actual, JsonView wanted) {
  if (wanted.json().is_object()) {
    return std::ranges::all_of(wanted.fields(), [actual](const auto& field) {
      return has_all_of(actual[field.key()], field.value());
    });
  }
  if (!wanted.at(0).json().is_object()) return !wanted.present() || actual.json() == wanted.json();
  return std::ranges::all_of(wanted.items(), [actual](JsonView entry) {
    return std::ranges::any_of(actual.items(),
                               [entry](JsonView own) { return has_all_of(own, entry); });
  });
}

Condition blockage_of(const PoolBook& book) {
  const auto blocked = [](const char* reason, std::string message) {
    return Condition{std::string(kBlockedCondition), true, reason, std::move(message)};
  };
  if (!book.ledger_check) {
    return blocked("MalformedLedger", book.ledger_check.error().message +
                                          "; remove it, and it is made again from the batches");
  }
  if (!book.spec.check) return blocked("InvalidSpec", book.spec.check.error().message);
  if (!book.sizing.create_failure.empty())
    return blocked("CreateFailed", book.sizing.create_failure);
  if (const auto config = restart_config_of(*book.pool); !config) {
    return blocked("MalformedAnnotation",
                   config.error().message + "; used pods are deleted, not restarted");
  }
  return {};
}

}  // namespace

std::string template_hash_of(const Object& pool) {
  Json source = pool.spec()["template"].json();
  drop_nulls(source);
  return to_hex(sha256(to_canonical_json(source)).substr(0, 8));
}

std::string current_revision(const PoolBook& book, const Index::Objects& pods) {
  const Object& pool = *book.pool;
  const std::string& hash = book.spec.template_hash;
  const std::string_view stated = pool.status()["revision"].text();
  if (const JsonView known = pool.status()["templateHash"]; known.present()) {
    return std::string(known.text() == hash ? stated : hash);
  }
  if (!stated.empty() && pool.status()["observedGeneration"].integer() == pool.generation()) {
    return std::string(stated);
  }
  // The spec was edited after the other controller's last look, perhaps only in its size.
  std::string_view found = hash;
  for (const auto& [key, pod] : pods) {
    const std::string_view own = pod->label(kRevisionLabel);
    if (own.empty() || !has_all_of(pod->spec(), pool.spec()["template"]["spec"])) continue;
    found = own;
    if (own == stated) break;
  }
  return std::string(found);
}

Json pool_status_of(const PoolBook& book, const std::string& revision, int64_t newly_allocated,
                    Time now) {
  Json status =
      JsonObject{{"observedGeneration", book.pool->generation()},
                 {"revision", revision},
                 {"templateHash", book.spec.template_hash},
                 {"total", book.total()},
                 {"allocated", book.allocated() + newly_allocated},
                 {"available", book.stock.count(revision, plan::Age::kCurrent).ready +
                                   book.stock.count(revision, plan::Age::kOutdated).ready},
                 {"updated", book.count_of(revision)}};
  const Trouble trouble = book.trouble();
  const std::array conditions{blockage_of(book), Condition{"PodFailed", !trouble.reason.empty(),
                                                           trouble.reason, trouble.message}};
  set_conditions(status, book.pool->status(), conditions, now);
  return status;
}

void set_conditions(Json& status, JsonView before, std::span<const Condition> conditions,
                    Time now) {
  for (const Condition& condition : conditions) {
    if (!condition.status) continue;
    if (const JsonView old = find_condition(before, condition.type);
        old["lastTransitionTime"].present()) {
      place_array(status, {"conditions"}).push_back(old.json());
    }
    set_condition(status, condition, now);
  }
}

}  // namespace sandbar::opensandbox

#include "manager/team_pools.h"

#include "base/digest.h"
#include "base/encoding.h"
#include "base/log.h"
#include "controllers/kruise/blueprint.h"
#include "objects/last_use.h"
#include "objects/patch.h"
#include "objects/sharing.h"

namespace sandbar::manager {
namespace {

constexpr std::string_view kCopyOfAnnotation = "sandbar.dev/copy-of";

// Nothing for a set that is not a team's copy.
std::optional<Time> last_use_of_copy(const Object& set) {
  if (!is_internal(set)) return std::nullopt;
  return last_use_of(set);
}

}  // namespace

TeamPools::TeamPools(const Context& context, size_t size)
    : context_(context),
      size_(size),
      sets_(context.caches.of(kinds::sandbox_set())),
      templates_(context.caches.of(kinds::sandbox_template())),
      queue_(context.executor, "team pools", 1, std::bind_front(&TeamPools::remove_if_idle, this)) {
  listening_ = sets_.listen([this](const ObjectPtr& /*before*/, const ObjectPtr& after) {
    if (const auto used = after ? last_use_of_copy(*after) : std::nullopt) {
      queue_.add_at(after->key(), *used + kIdleTime);
    }
  });
  queue_.start();
}

Task<ObjectPtr> TeamPools::for_team(ObjectPtr source, std::string team) {
  const int64_t size = std::min(source->spec()["replicas"].integer(), static_cast<int64_t>(size_));
  const Result<Json> blueprint = kruise::blueprint_of(*source, templates_);
  if (size <= 0 || !blueprint) co_return source;
  // Named by what it makes: when the template changes, the old pool falls idle.
  const std::string digest = to_hex(sha256(to_canonical_json(*blueprint)).substr(0, 8));
  const Key key{std::move(team), "public-" + digest};
  const Time now = context_.executor.now();
  const ObjectPtr present = sets_.find(key);
  Result<ObjectPtr> pool = present;
  if (!present) {
    Object copy = kinds::sandbox_set().make(key);
    copy.set_label(kInternalLabel, "true");
    copy.set_annotation(kCopyOfAnnotation, source->key().to_string());
    copy.set_annotation(kLastUsedAnnotation, format_time(now));
    place(copy.json(), {"spec"}) = *blueprint;
    place(copy.json(), {"spec", "replicas"}) = size;
    pool = co_await sets_.create(std::move(copy));
  } else if (const auto used = last_use_of_copy(*present); !used || present->deleting()) {
    co_return source;
  } else if (now - *used > kIdleTime / 3) {
    Json patch;
    place(patch, {"metadata", "annotations", kLastUsedAnnotation}) = format_time(now);
    place(patch, {"spec", "replicas"}) = size;
    pool = co_await sets_.patch(key, std::move(patch));
  }
  if (pool) co_return *pool;
  if (!pool.failed_with(Code::kAlreadyExists) && !pool.failed_with(Code::kNotFound)) {
    log::warn("keep {} warm for team {}: {}", source->key().to_string(), key.ns,
              pool.error().message);
  }
  co_return source;
}

Task<Result<>> TeamPools::remove_if_idle(Key key) {
  const ObjectPtr set = sets_.find(key);
  const std::optional<Time> used = set && !set->deleting() ? last_use_of_copy(*set) : std::nullopt;
  if (!used) co_return Result<>();
  if (context_.executor.now() < *used + kIdleTime) {
    queue_.add_at(key, *used + kIdleTime);
    co_return Result<>();
  }
  const DeleteOptions unless_used_since{.version = set->version()};
  co_return co_await sets_.remove(set, unless_used_since);
}

}  // namespace sandbar::manager

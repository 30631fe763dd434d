#include "controllers/agentsandbox/member_controller.h"

#include "controllers/agentsandbox/blueprint.h"
#include "controllers/agentsandbox/children.h"
#include "controllers/pods.h"
#include "objects/agentsandbox.h"

namespace sandbar::agentsandbox {
namespace {

constexpr size_t kMemberWorkers = 8;
constexpr Duration kHeldRecheck = 1min;

std::string hash_term_of_pool(const Object& pool) {
  return fmt::format("{}/{}", pool.ns(), name_hash(pool.name()));
}

std::string hash_term_of_orphan(const Object& sandbox) {
  const std::string_view hash = sandbox.label(kPoolLabel);
  if (hash.empty() || sandbox.controller().present()) return {};
  return fmt::format("{}/{}", sandbox.ns(), hash);
}

Key pool_key_of(const Object& member) {
  return {std::string(member.ns()), member.controller()["name"].string()};
}

// A long pull is not counted: a container's time runs from its first start.
Time unready_since(const Object& member, const Object* pod) {
  const JsonView changed = find_condition(member.status(), "Ready")["lastTransitionTime"];
  Time since = time_of(changed).value_or(member.created());
  if (pod == nullptr) return since;
  for (const std::string_view list : {"initContainerStatuses", "containerStatuses"}) {
    for (const JsonView container : pod->status()[list].items()) {
      if (container["restartCount"].integer() > 0) continue;
      since = std::max(since, time_of(container["state"]["running"]["startedAt"]).value_or(since));
    }
  }
  return since;
}

bool is_unschedulable(const Object& pod) {
  return find_condition(pod.status(), "PodScheduled")["reason"].text() == "Unschedulable";
}

}  // namespace

MemberController::MemberController(const Context& context)
    : context_(context),
      sandboxes_(context.caches.of(sandbox_kind())),
      pools_(context.caches.of(pool_kind())),
      templates_(context.caches.of(template_kind())),
      pods_(children_of_kind(context.caches, kinds::pod())),
      pools_by_hash_(pools_, hash_term_of_pool),
      orphans_by_hash_(sandboxes_, hash_term_of_orphan),
      queue_(context.executor, "agentsandbox pool member", kMemberWorkers,
             std::bind_front(&MemberController::reconcile, this)) {
  listening_.push_back(
      sandboxes_.listen(std::bind_front(&MemberController::sandbox_changed, this)));
  listening_.push_back(pools_.listen([this](const ObjectPtr& before, const ObjectPtr& after) {
    if (before) return;
    for (const auto& entry : orphans_by_hash_.find(hash_term_of_pool(*after))) {
      queue_.add(entry.first);
    }
  }));
}

void MemberController::sandbox_changed(const ObjectPtr& before, const ObjectPtr& after) {
  const bool starting = after && is_pooled(*after) && !condition_holds(after->status(), "Ready");
  if (before && !starting) note_held(*before, false);
  if (starting || (after && !hash_term_of_orphan(*after).empty())) queue_.add(after->key());
}

Task<Result<>> MemberController::reconcile(Key key) {
  const ObjectPtr member = sandboxes_.find(key);
  if (!member || member->deleting()) co_return Result<>();
  if (!member->controller().present()) co_return co_await adopt(member);
  if (!is_pooled(*member) || condition_holds(member->status(), "Ready")) co_return Result<>();

  const Time now = context_.executor.now();
  const ObjectPtr pod = pods_.find(pod_key_of(*member));
  if (const Time due = unready_since(*member, pod.get()) + context_.settings.warm_pool_grace;
      now < due) {
    queue_.add_at(key, due);
    co_return Result<>();
  }
  // Another like it would wait for the same thing, from the start.
  if (const ObjectPtr pool = pools_.find(pool_key_of(*member));
      pool && pod && (is_unschedulable(*pod) || awaits_image(*pod)) && is_current(*member, *pool)) {
    note_held(*member, true);
    queue_.add_at(key, now + kHeldRecheck);
    co_return Result<>();
  }
  const DeleteOptions unchanged{.version = member->version()};
  co_return co_await sandboxes_.remove(member, unchanged);
}

Task<Result<>> MemberController::adopt(ObjectPtr orphan) {
  const Index::Objects& pools = pools_by_hash_.find(hash_term_of_orphan(*orphan));
  const ObjectPtr pool = pools.empty() ? nullptr : pools.begin()->second;
  if (!pool || pool->deleting()) co_return Result<>();
  // The cache may not have seen that it was deleted, and the orphan would be collected.
  const auto stored = co_await pools_.refresh(pool->key());
  if (stored.failed_with(Code::kNotFound)) co_return Result<>();
  CO_TRY(stored);
  if ((*stored)->uid() != pool->uid() || (*stored)->deleting()) co_return Result<>();

  if (!is_current(*orphan, *pool)) {
    const DeleteOptions unchanged{.version = orphan->version()};
    co_return co_await sandboxes_.remove(orphan, unchanged);
  }
  Object member = *orphan;
  member.set_controller(*pool);
  member.set_label(kLaunchLabel, "warm");
  CO_TRY(co_await sandboxes_.update(std::move(member)));
  co_return Result<>();
}

bool MemberController::is_current(const Object& member, const Object& pool) const {
  const ObjectPtr source = templates_.find(template_key_of(pool));
  return !source || revision_of(make_sandbox(*source)) == revision_of(member);
}

void MemberController::note_held(const Object& member, bool held) {
  const Key key = pool_key_of(member);
  const bool was_stalled = held_.contains(key);
  if (held) {
    held_[key].emplace(member.name());
  } else if (was_stalled) {
    held_[key].erase(std::string(member.name()));
    if (held_[key].empty()) held_.erase(key);
  }
  const ObjectPtr pool = pools_.find(key);
  if (!pool || was_stalled == held_.contains(key)) return;
  if (held) {
    context_.events.record(
        *pool, Events::Type::kWarning, "WarmPoolNotProgressing",
        fmt::format("{} still waits for a node or an image, and is kept", quote(member.name())));
  } else {
    context_.events.record(*pool, Events::Type::kNormal, "WarmPoolProgressing",
                           "Warm pool is progressing again");
  }
}

}  // namespace sandbar::agentsandbox

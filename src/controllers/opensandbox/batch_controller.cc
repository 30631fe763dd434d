#include "controllers/opensandbox/batch_controller.h"

#include <algorithm>

#include "plan/lifecycle.h"
#include "plan/pool_choice.h"

namespace sandbar::opensandbox {
namespace {

constexpr std::string_view kProfilesName = "pool-assign-profiles";
// Neither the profiles nor pools' labels are watched.
constexpr Duration kChoiceRetry = 5s;
// The watchers of a batch hear of it before its pool stirs.
constexpr Duration kAfterDelivery = 50ms;

template <class Names>
std::string pod_list_of(const Names& names) {
  return to_json(JsonObject{{"pods", JsonArray(names.begin(), names.end())}});
}

Json conditional_patch_of(const Object& object) {
  Json change;
  place(change, {"metadata", "resourceVersion"}) = object.metadata()["resourceVersion"].json();
  return change;
}

void set_finalizer(std::vector<std::string>& finalizers, std::string_view name, bool wanted,
                   bool deleting) {
  if (deleting && !wanted) std::erase(finalizers, name);
  if (!deleting && wanted && std::ranges::count(finalizers, name) == 0)
    finalizers.emplace_back(name);
}

Condition blocked_by(const Trouble& blockage) {
  return {std::string(kBlockedCondition), true, blockage.reason, blockage.message};
}

}  // namespace

Task<Result<>> BatchController::reconcile(Key key) {
  Look look{.view = books_.batch(key)};
  if (!look.view) {
    board_.forget(key);
    co_return Result<>();
  }
  look.batch = look.view->object;
  CO_TRY(co_await attend(look));
  co_return look.outcome;
}

Task<Result<>> BatchController::attend(Look& look) {
  const BatchView& view = *look.view;
  const ObjectPtr batch = view.object;
  const Time now = context_.executor.now();
  if (!batch->deleting()) {
    const plan::Life life{.deadline = time_of(batch->spec()["expireTime"])};
    if (plan::plan_life(life, now).step == plan::Step::kRemove) {
      // At this version alone: it may just have been renewed.
      const DeleteOptions unchanged{.version = batch->version()};
      co_return co_await books_.batches.remove(batch, unchanged);
    }
    if (life.deadline) books_.queues.batches.add_at(batch->key(), *life.deadline);

    if (BatchPauser::concerns(*batch)) {
      CO_TRY_ASSIGN(const bool ends_here, co_await pauser_.step(look.view));
      if (pause_stage_of(*batch) >= PauseStage::kReleasing && view.wanted() == 0)
        board_.forget(batch->key());
      if (ends_here) co_return Result<>();
    }
    if (!view.annotations_check) {
      const Trouble malformed{"MalformedAnnotation", view.annotations_check.error().message};
      co_return co_await write_status(look, status_with(*batch, blocked_by(malformed), now));
    }
    if (batch->spec()["poolRef"].text() == kAnyPool) co_return co_await choose_pool(look);
  }
  if (!view.spec_check) look.findings.blockage = {"InvalidSpec", view.spec_check.error().message};
  look.allocation = view.allocation;
  look.receipt = view.receipt;
  Task<Result<>> pods = view.pool.name.empty() ? attend_unpooled(look) : attend_pooled(look);
  CO_TRY(co_await pods);
  if (look.ends_here) co_return Result<>();
  if (view.is_moving() && look.allocation.pods.empty() && look.findings.tasks.busy.empty()) {
    look.receipt = {.pool = batch->spec()["poolRef"].string(),
                    .moves = look.receipt.value_or(Receipt()).moves + 1};
  }
  CO_TRY(co_await write_metadata(look));
  if (look.batch->deleting() && look.batch->metadata()["finalizers"].items().empty()) {
    co_return Result<>();
  }

  Findings& findings = look.findings;
  if (view.spec_check && has_tasks(*batch)) {
    TaskBoard::place(findings.tasks, findings.members, view.wanted());
  }
  CO_TRY(co_await write_status(look, batch_status_of(*look.batch, findings, now)));
  board_.dispatch(look.batch, findings.tasks, findings.members);

  const PoolBookPtr book = books_.pool(view.pool);
  if (book && book->sizing.quiet_until && look.receipt != view.receipt) {
    const Time soon = context_.executor.now() + kAfterDelivery;
    book->sizing.quiet_until = std::min(*book->sizing.quiet_until, soon);
    books_.queues.pools.add_at(view.pool, soon);
  }
  co_return Result<>();
}

Task<Result<>> BatchController::choose_pool(Look& look) {
  const ObjectPtr batch = look.batch;
  // A manifest that is applied again does not move its batch.
  Result<std::string> chosen = look.view->receipt ? look.view->receipt->pool : "";
  if (chosen->empty()) {
    const Key source{context_.settings.system_namespace, std::string(kProfilesName)};
    const auto found = co_await context_.caches.store().get(kinds::config_map(), source);
    if (!found && !found.failed_with(Code::kNotFound)) co_return found.error();
    const auto profile =
        plan::PoolProfile::parse(found ? (**found)["data"]["profiles"].text() : "");
    std::vector<ObjectPtr> pools;
    const auto& all = books_.pools.all();
    for (auto pool = all.lower_bound({std::string(batch->ns()), ""});
         pool != all.end() && pool->first.ns == batch->ns(); ++pool) {
      if (!pool->second->deleting()) pools.push_back(pool->second);
    }
    chosen = profile ? plan::choose_pool(*batch, pools, *profile)
                     : profile.error().within("ConfigMap " + source.to_string());
  }
  if (chosen) {
    Json change = conditional_patch_of(*batch);
    place(change, {"spec", "poolRef"}) = *chosen;
    const auto written = co_await books_.batches.patch(batch->key(), std::move(change));
    if (written) co_return Result<>();
    if (!written.failed_with(Code::kInvalid)) co_return written.error();
    // The pool's name counts toward the room in the batch's annotations.
    chosen = written.error().within("pool " + *chosen);
  }
  const Time now = context_.executor.now();
  books_.queues.batches.add_at(batch->key(), now + kChoiceRetry);
  const Trouble unfit{"NoPoolFits", chosen.error().message};
  co_return co_await write_status(look, status_with(*batch, blocked_by(unfit), now));
}

// Before the replacement, after which nothing would show the loss.
Task<Result<>> BatchController::report_losses(Look& look) {
  if (look.findings.losses.empty() || look.batch->deleting()) co_return Result<>();
  const Json status = batch_status_of(*look.batch, look.findings, context_.executor.now());
  const std::string message = find_condition(status, kPodLostCondition)["message"].string();
  CO_TRY(co_await write_status(look, status));
  context_.events.record(*look.batch, Events::Type::kWarning, "PodLost", message);
  co_return Result<>();
}

Task<Result<>> BatchController::write_metadata(Look& look) {
  const ObjectPtr batch = look.batch;
  Json change = conditional_patch_of(*batch);
  const auto annotate = [&](std::string_view name, const std::string& text, bool even_if_absent) {
    const JsonView old = batch->metadata()["annotations"][name];
    if (old.present() ? old.text() == text : !even_if_absent) return;
    place(change, {"metadata", "annotations", name}) = text;
  };
  const Allocation& allocation = look.allocation;
  annotate(kAllocatedAnnotation, pod_list_of(allocation.pods), !allocation.pods.empty());
  annotate(kReleaseAnnotation, pod_list_of(allocation.release), !allocation.release.empty());
  annotate(kReleasedAnnotation, pod_list_of(allocation.released), !allocation.released.empty());
  const std::string endpoints = endpoints_of(look.findings.members);
  annotate(kEndpointsAnnotation, endpoints, endpoints != "[]");
  if (look.receipt) annotate(kReceiptAnnotation, look.receipt->text(*batch), true);

  std::vector<std::string> finalizers = batch->metadata()["finalizers"].strings();
  const bool deleting = batch->deleting();
  set_finalizer(finalizers, kTaskFinalizer,
                deleting ? !look.findings.tasks.busy.empty() : has_tasks(*batch), deleting);
  set_finalizer(finalizers, kPoolFinalizer, look.owes_pool, deleting);
  if (finalizers != batch->metadata()["finalizers"].strings()) {
    place(change, {"metadata", "finalizers"}) = json_of(finalizers);
  }
  if (JsonView(change)["metadata"].fields().size() == 1) co_return Result<>();

  auto written = co_await books_.batches.patch(batch->key(), std::move(change));
  if (written.failed_with(Code::kInvalid) || written.failed_with(Code::kTooLarge)) {
    const Trouble full{"TooLarge", written.error().message};
    CO_TRY(co_await write_status(look,
                                 status_with(*batch, blocked_by(full), context_.executor.now())));
  }
  CO_TRY_ASSIGN(look.batch, std::move(written));
  co_return Result<>();
}

Task<Result<>> BatchController::write_status(Look& look, Json status) {
  CO_TRY_ASSIGN(look.batch, co_await books_.batches.set_status(look.batch, std::move(status)));
  co_return Result<>();
}

}  // namespace sandbar::opensandbox

#include "controllers/kruise/sandbox_controller.h"

#include "controllers/kruise/blueprint.h"
#include "controllers/kruise/in_place.h"
#include "controllers/pods.h"
#include "objects/kruise.h"
#include "objects/kruise_changes.h"

namespace sandbar::kruise {
namespace {

constexpr size_t kSandboxWorkers = 500;
// A pod that is quicker than this goes straight to Running, which saves a write.
constexpr Duration kPendingAfter = 100ms;

bool wants_upgrade(const Object& sandbox, const ObjectPtr& pod) {
  const std::string_view phase = sandbox.status()["phase"].text();
  return phase == kUpgradingPhase ||
         (phase == "Running" && pod && sandbox.spec()["upgradePolicy"]["type"].present() &&
          !is_current(*pod, sandbox));
}

bool is_bad_news(const ObjectPtr& pod, const Object& sandbox) {
  return !pod || !pod->controlled_by(sandbox) ||
         pod->uid() != sandbox.status()["podInfo"]["podUID"].text(pod->uid()) ||
         (condition_holds(sandbox.status(), "Ready") && !condition_holds(pod->status(), "Ready"));
}

}  // namespace

SandboxController::SandboxController(const Context& context, AgentInit& agents)
    : context_(context),
      sandboxes_(context.caches.of(kinds::sandbox())),
      pods_(context, agents),
      keeper_(context, 'k', pods_.cache()),
      queue_(context.executor, "sandbox",
             context.settings.workers_for(kinds::sandbox(), kSandboxWorkers),
             std::bind_front(&SandboxController::reconcile, this)),
      pauser_(context, pods_, keeper_, queue_),
      upgrader_(context, pods_, keeper_, queue_),
      recycler_(context, pods_, queue_) {
  listening_.push_back(
      sandboxes_.listen(std::bind_front(&SandboxController::sandbox_changed, this)));
  listening_.push_back(
      pods_.cache().listen([this](const ObjectPtr& before, const ObjectPtr& after) {
        queue_.add((after ? after : before)->key());
      }));
}

void SandboxController::sandbox_changed(const ObjectPtr& before, const ObjectPtr& after) {
  const Key key = (after ? after : before)->key();
  if (before && after && phase_of(*after) == plan::Phase::kRunning &&
      !after->spec()["paused"].flag() &&
      before->spec()["template"]["spec"].json() == after->spec()["template"]["spec"].json()) {
    queue_.add_at(key, context_.executor.now() + kAfterTheAnswer);
  } else {
    queue_.add(key);
  }
}

Task<Result<>> SandboxController::reconcile(Key key) {
  const ObjectPtr sandbox = sandboxes_.find(key);
  if (!sandbox || sandbox->status()["phase"].text() != kUpgradingPhase) upgrader_.forget(key);
  if (!sandbox) co_return Result<>();
  if (sandbox->deleting()) co_return co_await finalize(sandbox);

  const Time now = context_.executor.now();
  const std::optional<Time> deadline = time_of(sandbox->spec()["shutdownTime"]);
  if (deadline && *deadline > now) queue_.add_at(key, *deadline);
  Json status = sandbox->status().json();
  place(status, {"observedGeneration"}) = sandbox->generation();
  const ObjectPtr pod = pods_.cache().find(key);
  const ObjectPtr own = pod && pod->controlled_by(*sandbox) ? pod : nullptr;
  const bool in_time = !deadline || *deadline > now;
  if (in_time && (is_being_recycled(*sandbox) || has_failed_recycling(*sandbox))) {
    CO_TRY_ASSIGN(const ObjectPtr stepped, co_await recycler_.step(sandbox, own, status));
    if (stepped) co_return co_await write_status(stepped, std::move(status));
    co_return Result<>();
  }
  if (in_time) {
    CO_TRY_ASSIGN(const bool was_due, co_await pauser_.keep_time(sandbox));
    if (was_due) co_return Result<>();
  }
  const bool upgrades = wants_upgrade(*sandbox, own);
  if (in_time && (upgrades || Pauser::concerns(*sandbox, own))) {
    Task<Result<>> step =
        upgrades ? upgrader_.step(sandbox, own, status) : pauser_.step(sandbox, own, status);
    const Result<> outcome = co_await step;
    if (!outcome.failed_with(Code::kConflict))
      CO_TRY(co_await write_status(sandbox, std::move(status)));
    co_return outcome;
  }
  co_return co_await live(sandbox, pod, std::move(status));
}

Task<Result<>> SandboxController::live(ObjectPtr sandbox, ObjectPtr pod, Json status) {
  const Time now = context_.executor.now();
  plan::Life life{.phase = phase_of(*sandbox),
                  .deadline = time_of(sandbox->spec()["shutdownTime"])};
  if (life.phase == plan::Phase::kRunning && is_bad_news(pod, *sandbox)) {
    // A loss is final, and the status may be from a later view than the cache has.
    const auto stored = co_await pods_.cache().refresh(sandbox->key());
    if (!stored && !stored.failed_with(Code::kNotFound)) co_return stored.error();
    pod = stored ? *stored : nullptr;
    // To go on would change it in place, with no backup.
    if (pod && pod->controlled_by(*sandbox) && wants_upgrade(*sandbox, pod) &&
        (!life.deadline || *life.deadline > now)) {
      co_return fail(Code::kConflict, "the cache is behind");
    }
  }
  if (!pod && life.phase == plan::Phase::kPending && sandbox->status()["podInfo"].present()) {
    // If it has run since this view, a second pod would hide the loss of the first.
    const auto stored = co_await sandboxes_.refresh(sandbox->key());
    if (stored.failed_with(Code::kNotFound)) co_return Result<>();
    CO_TRY(stored);
    if ((*stored)->version() != sandbox->version()) {
      co_return fail(Code::kConflict, "the cache is behind");
    }
  }
  life.name_taken = pod && !pod->controlled_by(*sandbox);
  if (pod && !life.name_taken) life.pod = phase_of(*pod);
  // One that has never run has nothing to lose, so an edit simply gives it another pod.
  const bool outdated = life.pod && life.phase == plan::Phase::kPending &&
                        (pod->deleting() || !is_current(*pod, *sandbox));
  if (outdated) life.pod = plan::Phase::kPending;

  const plan::LifePlan next = plan::plan_life(life, now);
  place(status, {"phase"}) = name_of(next.phase);
  Readiness unready;
  switch (next.step) {
    case plan::Step::kRemove: {
      // At this version alone: its owner may just have extended it.
      const DeleteOptions unchanged{.version = sandbox->version()};
      co_return co_await sandboxes_.remove(sandbox, unchanged);
    }
    case plan::Step::kCreatePod:
      unready.outcome = co_await pods_.create(sandbox);
      if (unready.outcome || unready.outcome.failed_with(Code::kConflict))
        co_return unready.outcome;
      unready.reason = "PodCreateFailed";
      unready.message = unready.outcome.error().message;
      break;
    case plan::Step::kAwaitName:
      unready.message = "another pod has this sandbox's name";
      break;
    case plan::Step::kReportLoss:
      unready.message = "Pod Not Found";
      break;
    case plan::Step::kNone:
      if (outdated) co_return co_await pods_.remove(sandbox, pod);
      if (life.pod && !is_finished(*sandbox))
        unready.outcome = co_await follow(sandbox, pod, status);
      if (unready.outcome.failed_with(Code::kConflict)) co_return unready.outcome;
      break;
  }
  if (next.step != plan::Step::kNone) report(status, unready, now);
  const bool uneventful = next.phase == plan::Phase::kPending && !sandbox->status().present() &&
                          !JsonView(status)["message"].present();
  // Claims are timed to the microsecond, and creation only to the second.
  const Time born = time_of(sandbox->metadata()["annotations"][kClaimTimeAnnotation])
                        .value_or(sandbox->created());
  if (uneventful && born <= now && now < born + kPendingAfter) {
    queue_.add_at(sandbox->key(), born + kPendingAfter);
  } else {
    CO_TRY(co_await write_status(sandbox, std::move(status)));
  }
  co_return unready.outcome;
}

Task<Result<>> SandboxController::follow(ObjectPtr sandbox, ObjectPtr pod, Json& status) {
  Readiness readiness = co_await pods_.observe(sandbox, pod, status);
  if (phase_of(*pod) == plan::Phase::kRunning || phase_of(*sandbox) == plan::Phase::kRunning) {
    if (const Result<> changed =
            co_await change_in_place(context_, pods_, sandbox, pod, readiness, status);
        !changed) {
      // The generation must not count as observed, or its claimer would take it for done.
      place(status, {"observedGeneration"}) = sandbox->status()["observedGeneration"].integer();
      readiness.outcome = changed;
    }
  }
  report(status, readiness, context_.executor.now());
  co_return readiness.outcome;
}

Task<Result<>> SandboxController::write_status(ObjectPtr sandbox, Json status) {
  const auto written = co_await sandboxes_.set_status(sandbox, std::move(status));
  if (written.failed_with(Code::kNotFound)) co_return Result<>();
  CO_TRY(written);
  const JsonView now = (*written)->status();
  const std::string_view phase = now["phase"].text();
  const bool new_trouble =
      now["message"].present() && now["message"].json() != sandbox->status()["message"].json();
  if (phase != sandbox->status()["phase"].text("Pending") || new_trouble) {
    context_.events.record(**written, new_trouble ? Events::Type::kWarning : Events::Type::kNormal,
                           fmt::format("Sandbox{}", phase),
                           now["message"].text(fmt::format("the phase is now {}", phase)));
  }
  co_return Result<>();
}

// A finalizer holds up the collection of what a Sandbox owns, but must not keep its pod running.
Task<Result<>> SandboxController::finalize(ObjectPtr sandbox) {
  std::vector<std::string> finalizers = sandbox->metadata()["finalizers"].strings();
  if (finalizers.empty()) co_return Result<>();
  if (const ObjectPtr pod = pods_.cache().find(sandbox->key());
      pod && pod->controlled_by(*sandbox)) {
    co_return co_await pods_.cache().remove(pod);
  }
  if (std::erase(finalizers, kFinalizer) == 0) co_return Result<>();
  Object released = *sandbox;
  place(released.json(), {"metadata", "finalizers"}) = json_of(finalizers);
  CO_TRY(co_await sandboxes_.update(std::move(released)));
  co_return Result<>();
}

}  // namespace sandbar::kruise

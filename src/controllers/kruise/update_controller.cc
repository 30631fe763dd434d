#include "controllers/kruise/update_controller.h"

#include <algorithm>

#include "controllers/catch_up.h"
#include "controllers/kruise/blueprint.h"
#include "objects/admission.h"
#include "objects/kruise.h"
#include "objects/kruise_changes.h"
#include "objects/strategic_merge.h"
#include "plan/upgrade.h"

namespace sandbar::kruise {
namespace {

constexpr std::string_view kOperationFinalizer = "agents.kruise.io/sandboxupdateops-protection";
// In a started sandbox's template, with the operation's uid. It is an edit even where nothing else
// changes, so a failed step is tried again.
constexpr std::string_view kOperationAnnotation = "sandbar.dev/update-ops";
constexpr size_t kNamedFailures = 3;

std::string operation_key_of(const Object& sandbox) {
  const std::string_view name = sandbox.label(kUpdateOpsLabel);
  return name.empty() ? "" : fmt::format("{}/{}", sandbox.ns(), name);
}

bool was_started_by(const Object& sandbox, const Object& operation) {
  return sandbox.spec()["template"]["metadata"]["annotations"][kOperationAnnotation].text() ==
         operation.uid();
}

bool is_candidate(const Object& operation, const Object& sandbox, Time now) {
  const State state = state_of(sandbox, now);
  if ((state != State::kRunning && state != State::kPaused) || was_started_by(sandbox, operation))
    return false;
  if (sandbox.status()["phase"].text() == kUpgradingPhase) return true;
  // Later ones are left out, or a stream of claims could keep the operation from ever ending.
  const Time claimed =
      time_of(sandbox.metadata()["annotations"][kClaimTimeAnnotation]).value_or(sandbox.created());
  const std::vector<std::string> states = operation.spec()["stateFilter"]["states"].strings();
  return claimed < operation.created() + 1s &&
         (states.empty()
              ? state == State::kRunning
              : std::ranges::count(states, state == State::kRunning ? "Running" : "Paused") > 0);
}

// Its restore may use its backup up, so a new pod now would get neither that nor a new one.
bool is_restoring(const ObjectPtr& sandbox) {
  return sandbox && sandbox->status()["phase"].text() == kUpgradingPhase &&
         find_condition(sandbox->status(), kUpgradingPhase)["reason"].text() == "PostUpgrade";
}

// A backup that is owed stays owed, unless the operation brings its own or has no hooks at all.
Json hooks_for(const Object& operation, const Object& sandbox) {
  Json hooks = operation.spec()["lifecycle"].json();
  const JsonView owed = sandbox.spec()["lifecycle"]["preUpgrade"];
  if (!JsonView(hooks).fields().empty() && owed.present() &&
      sandbox.status()["phase"].text() == kUpgradingPhase &&
      find_condition(sandbox.status(), kUpgradingPhase)["reason"].text().starts_with(
          "PreUpgrade")) {
    hooks.get_object().emplace("preUpgrade", owed.json());
  }
  return hooks;
}

}  // namespace

UpdateController::UpdateController(const Context& context)
    : context_(context),
      operations_(context.caches.of(kinds::at("agents.kruise.io", "sandboxupdateops"))),
      sandboxes_(context.caches.of(kinds::sandbox())),
      templates_(context.caches.of(kinds::sandbox_template())),
      pledges_(context, operations_),
      sandboxes_by_operation_(sandboxes_, operation_key_of),
      queue_(context.executor, "sandbox update",
             context.settings.workers_for(operations_.kind(), 4),
             std::bind_front(&UpdateController::reconcile, this)) {
  listening_.push_back(operations_.listen([this](const ObjectPtr& before, const ObjectPtr& after) {
    queue_.add((after ? after : before)->key());
  }));
  listening_.push_back(sandboxes_.listen([this](const ObjectPtr& before, const ObjectPtr& after) {
    if (is_restoring(before) && !is_restoring(after)) {
      for (const auto& [key, backlog] : backlogs_) {
        if (key.ns == before->ns()) queue_.add(key);
      }
    }
    for (const ObjectPtr& sandbox : {before, after}) {
      if (!sandbox || sandbox->label(kUpdateOpsLabel).empty()) continue;
      queue_.add({std::string(sandbox->ns()), std::string(sandbox->label(kUpdateOpsLabel))});
    }
  }));
}

Task<Result<>> UpdateController::reconcile(Key key) {
  const ObjectPtr operation = operations_.find(key);
  if (!operation || !is_active(*operation)) backlogs_.erase(key);
  if (!operation) co_return Result<>();
  if (operation->deleting()) co_return co_await release(operation);
  if (is_active(*operation)) co_return co_await advance(operation);
  // A sandbox may recover after its operation has failed.
  CO_TRY(co_await tally(operation));
  co_return Result<>();
}

Task<Result<>> UpdateController::advance(ObjectPtr operation) {
  Backlog& backlog = backlogs_[operation->key()];
  if (const auto selector = selector_of(operation->spec()["selector"])) {
    const ListOptions chosen{.ns = std::string(operation->ns()), .labels = *selector};
    if (backlog.uid != operation->uid()) {
      // A sandbox that the cache has yet to show as claimed would be left out for good.
      CO_TRY(co_await catch_up_with(context_.caches.store(), sandboxes_, chosen));
    } else if (!backlog.keys.empty()) {
      CO_TRY(co_await pledges_.catch_up(operation, chosen));
    }
  }
  if (backlog.uid != operation->uid()) {
    Result<Backlog> surveyed = survey(*operation);
    if (!surveyed) {
      CO_TRY_ASSIGN(Progress progress, co_await tally(operation));
      Condition refusal{"Failed", true, "Refused", surveyed.error().message};
      co_return co_await publish(operation, std::move(progress), 0, "Failed", std::move(refusal));
    }
    backlog = std::move(*surveyed);
  }
  for (const ObjectPtr& pledged : pledges_.open(*operation)) {
    std::erase(backlog.keys, pledged->key());
    backlog.keys.push_front(pledged->key());
  }
  // After the survey, so that a sandbox which starts meanwhile is in one of the two.
  CO_TRY_ASSIGN(Progress progress, co_await tally(operation));
  if (std::vector<std::string> finalizers = operation->metadata()["finalizers"].strings();
      !backlog.keys.empty() && std::ranges::count(finalizers, kOperationFinalizer) == 0) {
    Object guarded = *operation;
    place_array(guarded.json(), {"metadata", "finalizers"}).emplace_back(kOperationFinalizer);
    CO_TRY_ASSIGN(operation, co_await operations_.update(std::move(guarded)));
  }

  const JsonView allowed = operation->spec()["updateStrategy"]["maxUnavailable"];
  const int64_t total = std::ssize(backlog.keys) + progress.updated + progress.updating +
                        std::ssize(progress.failures);
  const Result<int64_t> budget = count_or_percent(allowed, total);
  plan::Fleet fleet{.budget = budget ? std::max<int64_t>(*budget, 1) : 1,
                    .paused = operation->spec()["paused"].flag()};
  plan::FleetStep next;
  for (;;) {
    fleet.waiting = std::ssize(backlog.keys);
    fleet.updating = progress.updating;
    fleet.failed = std::ssize(progress.failures);
    next = plan::plan_fleet(fleet);
    if (next.start == 0 || is_restoring(sandboxes_.find(backlog.keys.front()))) break;
    CO_TRY(co_await start_next(operation, backlog, progress));
  }

  std::string phase = total == fleet.waiting && fleet.paused ? "Pending" : "Updating";
  if (next.over) phase = fleet.failed > 0 ? "Failed" : "Completed";
  Condition failure;
  if (fleet.failed > 0) {
    const std::span<const std::string> named(progress.failures.data(),
                                             std::min(progress.failures.size(), kNamedFailures));
    failure = {"Failed", next.over, "SandboxesFailed",
               fmt::format("{} failed, and {} were not started: {}", fleet.failed, fleet.waiting,
                           join(named, "; "))};
  }
  co_return co_await publish(operation, std::move(progress), fleet.waiting, std::move(phase),
                             std::move(failure));
}

// Tries the change on every sandbox, so that one that cannot work is refused before any is touched.
Result<UpdateController::Backlog> UpdateController::survey(const Object& operation) const {
  TRY(check_operation(operation.spec(), nullptr));
  std::vector<ObjectPtr> all;
  for (const auto& [key, other] : operations_.all()) all.push_back(other);
  TRY(check_only_active(operation, all));
  TRY_ASSIGN(const Selector selector, selector_of(operation.spec()["selector"]));
  Backlog backlog{.uid = std::string(operation.uid())};
  const auto& sandboxes = sandboxes_.all();
  for (auto entry = sandboxes.lower_bound({std::string(operation.ns()), ""});
       entry != sandboxes.end() && entry->first.ns == operation.ns(); ++entry) {
    const auto change = changed(operation, selector, *entry->second);
    if (!change) return change.error().within(fmt::format("Sandbox {}", quote(entry->first.name)));
    if (change->has_value()) backlog.keys.push_back(entry->first);
  }
  return backlog;
}

Result<std::optional<Object>> UpdateController::changed(const Object& operation,
                                                        const Selector& selector,
                                                        const Object& sandbox) const {
  if (!selector.matches(sandbox.metadata()["labels"]) ||
      !is_candidate(operation, sandbox, context_.executor.now())) {
    return std::optional<Object>();
  }
  TRY_ASSIGN(const Json blueprint, blueprint_of(sandbox, templates_));
  Json patched = blueprint;
  Json& pod = place(patched, {"template"});
  if (const JsonView patch = operation.spec()["patch"]; patch.present()) {
    if (auto merged = strategic_merge(pod, patch); !merged)
      return merged.error().within("spec.patch");
  }
  if (patched == blueprint && sandbox.status()["phase"].text() != kUpgradingPhase)
    return std::optional<Object>();
  if (auto valid = check_patched_blueprint(patched, blueprint); !valid)
    return valid.error().within("after spec.patch");
  Json hooks = hooks_for(operation, sandbox);
  if (!JsonView(hooks).fields().empty() &&
      !(wants_init(sandbox) && has_agent(blueprint, context_.pods) &&
        has_agent(patched, context_.pods))) {
    return fail(
        Code::kInvalid,
        "spec.lifecycle: it has no agent to run hooks; give its template runtimes: [{{name: {}}}]",
        kAgentRuntime);
  }

  place(pod, {"metadata", "annotations", kOperationAnnotation}) = operation.uid();
  Object result = sandbox;
  Json& spec = place(result.json(), {"spec"});
  for (const std::string_view field : {"templateRef", "lifecycle"}) erase(spec, {field});
  for (const auto& [field, value] : patched.get_object()) place(spec, {field}) = value;
  if (!hooks.is_null()) place(spec, {"lifecycle"}) = std::move(hooks);
  place(spec, {"upgradePolicy", "type"}) =
      operation.spec()["updateStrategy"]["type"].text("Recreate");
  result.set_label(kUpdateOpsLabel, operation.name());
  erase(result.json(), {"metadata", "labels", kUpgradeFailedLabel});
  return std::optional<Object>(std::move(result));
}

Task<Result<>> UpdateController::start_next(ObjectPtr& operation, Backlog& backlog,
                                            Progress& progress) {
  CO_TRY_ASSIGN(const Selector selector, selector_of(operation->spec()["selector"]));
  const ObjectPtr sandbox = sandboxes_.find(backlog.keys.front());
  if (sandbox && was_started_by(*sandbox, *operation)) {
    // By a write whose answer was lost, or by another leader. The tally may not have it.
    backlog.keys.pop_front();
    co_return fail(Code::kConflict, "the cache was behind");
  }
  Result<std::optional<Object>> change = std::optional<Object>();
  if (sandbox) change = changed(*operation, selector, *sandbox);
  Result<> outcome;
  if (!change) {
    outcome = change.error();
  } else if (std::optional<Object>& wanted = *change; wanted) {
    // It also shows that the operation has not been paused, or deleted to make way for another.
    const std::vector<ObjectPtr> next{sandbox};
    const Result<ObjectPtr> pledged = co_await pledges_.make(operation, next);
    if (pledged.failed_with(Code::kNotFound)) co_return fail(Code::kConflict, "it has gone");
    CO_TRY_ASSIGN(operation, pledged);
    const Result<ObjectPtr> written = co_await sandboxes_.update(std::move(*wanted));
    if (written) ++progress.updating;
    if (!written) outcome = written.error();
  }
  if (outcome.failed_with(Code::kInvalid) || outcome.failed_with(Code::kForbidden) || !change) {
    // The store's own rules, or an edit since the survey. No retry would mend it.
    Condition refusal{"Failed", true, "Refused", outcome.error().message};
    CO_TRY(co_await publish(operation, progress, std::ssize(backlog.keys), "Failed",
                            std::move(refusal)));
    co_return outcome;
  }
  if (!outcome.failed_with(Code::kNotFound)) CO_TRY(outcome);
  backlog.keys.pop_front();
  co_return Result<>();
}

// Also labels each that has failed, and takes the policy and hooks off each that is through.
Task<Result<UpdateController::Progress>> UpdateController::tally(ObjectPtr operation) {
  Progress progress;
  const Index::Objects started = sandboxes_by_operation_.find(operation->key().to_string());
  for (const auto& [key, sandbox] : started) {
    if (sandbox->deleting() || is_being_recycled(*sandbox) || !was_started_by(*sandbox, *operation))
      continue;
    const bool seen = sandbox->status()["observedGeneration"].integer() == sandbox->generation();
    std::string_view failure = upgrade_failure_of(*sandbox);
    Json patch;
    if (!sandbox->spec()["upgradePolicy"].present()) {
      ++progress.updated;
      continue;
    }
    if (is_finished(*sandbox)) failure = sandbox->status()["message"].text("its containers ended");
    if (!failure.empty()) {
      progress.failures.push_back(fmt::format("{}: {}", key.name, failure));
      if (!sandbox->label(kUpgradeFailedLabel).empty()) continue;
      place(patch, {"metadata", "labels", kUpgradeFailedLabel}) = "true";
    } else if (seen && sandbox->status()["phase"].text() != kUpgradingPhase) {
      ++progress.updated;
      place(patch, {"spec"}) = JsonObject{{"upgradePolicy", nullptr}, {"lifecycle", nullptr}};
      place(patch, {"metadata", "labels", kUpgradeFailedLabel}) = nullptr;
    } else {
      ++progress.updating;
      continue;
    }
    place(patch, {"metadata", "resourceVersion"}) = std::to_string(sandbox->version());
    const Result<ObjectPtr> written = co_await sandboxes_.patch(key, std::move(patch));
    if (!written.failed_with(Code::kNotFound)) CO_TRY(written);
  }
  co_return progress;
}

Task<Result<>> UpdateController::publish(ObjectPtr operation, Progress progress, int64_t waiting,
                                         std::string phase, Condition failure) {
  const int64_t failed = std::ssize(progress.failures);
  Json status = JsonObject{{"observedGeneration", operation->generation()},
                           {"phase", phase},
                           {"replicas", waiting + progress.updated + progress.updating + failed},
                           {"updatedReplicas", progress.updated},
                           {"updatingReplicas", progress.updating},
                           {"failedReplicas", failed}};
  if (!failure.type.empty()) {
    place(status, {"conditions"}) = operation->status()["conditions"].json();
    set_condition(status, failure, context_.executor.now());
  }
  CO_TRY(co_await operations_.set_status(operation, std::move(status)));
  if (phase != operation->status()["phase"].text()) {
    context_.events.record(
        *operation, phase == "Failed" ? Events::Type::kWarning : Events::Type::kNormal, phase,
        failure.message.empty() ? "the phase is now " + phase : failure.message);
  }
  co_return Result<>();
}

// Nothing is rolled back, and upgrades that have begun go on.
Task<Result<>> UpdateController::release(ObjectPtr operation) {
  std::vector<std::string> finalizers = operation->metadata()["finalizers"].strings();
  if (std::erase(finalizers, kOperationFinalizer) == 0) co_return Result<>();
  CO_TRY(co_await tally(operation));
  const Index::Objects started = sandboxes_by_operation_.find(operation->key().to_string());
  Json patch;
  place(patch, {"metadata", "labels", kUpdateOpsLabel}) = nullptr;
  for (const auto& [key, sandbox] : started) {
    // At this version alone: the label may be the next operation's by now.
    place(patch, {"metadata", "resourceVersion"}) = std::to_string(sandbox->version());
    const Result<ObjectPtr> written = co_await sandboxes_.patch(key, patch);
    if (!written.failed_with(Code::kNotFound)) CO_TRY(written);
  }
  Object released = *operation;
  place(released.json(), {"metadata", "finalizers"}) = json_of(finalizers);
  CO_TRY(co_await operations_.update(std::move(released)));
  co_return Result<>();
}

}  // namespace sandbar::kruise

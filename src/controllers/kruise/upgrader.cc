#include "controllers/kruise/upgrader.h"

#include <algorithm>
#include <array>

#include "controllers/kruise/blueprint.h"
#include "controllers/kruise/hook.h"
#include "objects/kruise.h"
#include "objects/kruise_changes.h"

namespace sandbar::kruise {
namespace {

using Stage = plan::Upgrade::Stage;
using Act = plan::UpgradeStep::Act;

constexpr std::array<std::string_view, 10> kStageReasons{
    "",           "PreUpgrade",       "PreUpgradeFailed", "Checkpointing",     "CheckpointFailed",
    "UpgradePod", "UpgradePodFailed", "PostUpgrade",      "PostUpgradeFailed", "Succeeded"};

Stage stage_of(const Object& sandbox) {
  if (sandbox.status()["phase"].text() != kUpgradingPhase) return Stage::kIdle;
  const auto* reason = std::ranges::find(
      kStageReasons, find_condition(sandbox.status(), kUpgradingPhase)["reason"].text());
  return reason == kStageReasons.end() ? Stage::kIdle
                                       : static_cast<Stage>(reason - kStageReasons.begin());
}

void report_stage(Json& status, Stage stage, const std::string& failure, Time now) {
  const std::string reason(kStageReasons.at(static_cast<size_t>(stage)));
  const std::string message = reason.ends_with("Failed") ? failure : "";
  set_condition(status, {std::string(kUpgradingPhase), stage == Stage::kDone, reason, message},
                now);
  place(status, {"phase"}) = stage == Stage::kDone ? "Running" : kUpgradingPhase;
  if (stage == Stage::kDone) return;
  report(status, {false, std::string(kUpgradingPhase), "sandbox is upgrading"}, now);
  erase(status, {"message"});
  if (!message.empty()) place(status, {"message"}) = message;
}

}  // namespace

plan::Upgrade::Pod Upgrader::judge(const Object& sandbox, const ObjectPtr& pod,
                                   Readiness& readiness) {
  using enum plan::Upgrade::Pod;
  if (!pod) return kAbsent;
  if (!pod->deleting() && !is_current(*pod, sandbox)) return kOld;
  if (readiness.ready) return kReady;
  if (!pod->deleting() && (readiness.is_broken() || is_finished(*pod))) {
    if (readiness.message.empty()) readiness.message = "its containers ended";
    return kBroken;
  }
  // kBroken would pass for a pod of the present template, and so end the upgrade.
  if (pod->deleting() && stage_of(sandbox) < Stage::kReplace) return kLeaving;
  // One that was ready once has had its time, and may wait as long again.
  const JsonView since = pod->deleting()
                             ? pod->metadata()["deletionTimestamp"]
                             : find_condition(pod->status(), "Ready")["lastTransitionTime"];
  const Time deadline = time_of(since).value_or(pod->created()) + kPodTime;
  if (context_.executor.now() < deadline) {
    queue_.add_at(sandbox.key(), deadline);
    return pod->deleting() ? kLeaving : kStarting;
  }
  readiness.message =
      fmt::format("the pod {} within {} min. {}", pod->deleting() ? "did not go" : "was not ready",
                  kPodTime / 1min, readiness.message);
  return kBroken;
}

Task<Result<>> Upgrader::step(ObjectPtr sandbox, ObjectPtr pod, Json& status) {
  const JsonView lifecycle = sandbox->spec()["lifecycle"];
  Readiness readiness;
  if (pod) readiness = co_await pods_.observe(sandbox, pod, status);
  // A restore that could never run fails at the backup's stage, while the pod is untouched.
  const bool lacks_agent = pod && !(wants_init(*sandbox) && pods_.runs_agent(*sandbox, *pod));
  plan::Upgrade upgrade{
      .stage = stage_of(*sandbox),
      .pod = judge(*sandbox, pod, readiness),
      .has_backup =
          lifecycle["preUpgrade"].present() || (lacks_agent && lifecycle["postUpgrade"].present()),
      .has_restore = lifecycle["postUpgrade"].present(),
      .keeps_files = sandbox->spec()["upgradePolicy"]["type"].text() == kCheckpointRestore,
      .edited = sandbox->status()["observedGeneration"].integer() != sandbox->generation()};
  std::string failure = find_condition(sandbox->status(), kUpgradingPhase)["message"].string();

  const bool saving = upgrade.stage == Stage::kCheckpoint;
  std::string name = upgrade.stage == Stage::kBackup ? "preUpgrade" : "postUpgrade";
  if (saving) name = sandbox->status()["checkpointId"].text();
  const std::string id =
      fmt::format("{} {} {}", name, pod ? pod->uid() : "", revision_of(lifecycle[name].json()));
  const bool hook_stage =
      saving || upgrade.stage == Stage::kBackup || upgrade.stage == Stage::kRestore;
  if (const auto found = hooks_.find(sandbox->key()); found != hooks_.end()) {
    const std::optional<Result<>>& outcome = found->second.outcome;
    if (!hook_stage || found->second.id != id) {
      hooks_.erase(found);
    } else if (outcome) {
      upgrade.hook_passed = outcome->has_value();
      if (!*outcome && saving) {
        failure = "the checkpoint failed: " + outcome->error().message;
      } else if (!*outcome) {
        failure =
            fmt::format("the {} hook failed: {}", lifecycle[name].present() ? name : "postUpgrade",
                        outcome->error().message);
      }
    }
  }

  plan::UpgradeStep next = plan::plan_upgrade(upgrade);
  Result<> outcome = readiness.outcome;
  if (next.act == Act::kRunHook && !hooks_.contains(sandbox->key())) {
    Hook& hook = hooks_[sandbox->key()];
    hook.id = id;
    const JsonView told = find_condition(status, "RuntimeInitialized");
    if (saving) {
      hook.running.spawn(save(hook, sandbox, pod));
    } else if (pod && told["status"].text() == "False") {
      // Without its volumes a backup could succeed, and go with the pod.
      hook.outcome = fail(Code::kUnavailable, "it was not run: {}", told["message"].text());
      queue_.add(sandbox->key());
    } else {
      hook.running.spawn(run(hook, sandbox, pod, name));
    }
  } else if (next.act == Act::kRemovePod) {
    outcome = co_await pods_.remove(sandbox, pod);
    if (outcome.failed_with(Code::kForbidden) || outcome.failed_with(Code::kInvalid)) {
      next.stage = Stage::kReplaceFailed;
      failure = outcome.error().within("remove the old pod").message;
    }
  } else if (next.act == Act::kCreatePod) {
    outcome = co_await pods_.create(sandbox);
    if (outcome.failed_with(Code::kConflict)) co_return outcome;
    if (!outcome) next.stage = Stage::kReplaceFailed;
    if (!outcome) failure = outcome.error().message;
  } else if (next.stage == Stage::kReplaceFailed && upgrade.pod == plan::Upgrade::Pod::kBroken) {
    failure = trim(readiness.message);
  }
  if (next.stage < Stage::kReplace || next.stage == Stage::kDone) {
    if (next.stage != Stage::kCheckpoint) erase(status, {"checkpointId"});
    if (next.stage == Stage::kCheckpoint && !saving)
      place(status, {"checkpointId"}) = keeper_.new_id();
  }
  report_stage(status, next.stage, failure, context_.executor.now());
  if (next.stage == Stage::kDone) report(status, readiness, context_.executor.now());
  co_return outcome;
}

Task<> Upgrader::save(Hook& hook, ObjectPtr sandbox, ObjectPtr pod) {
  Result<Keep> possible = fail(Code::kNotFound, "the pod has ended");
  if (pod && !pod->deleting()) possible = keeper_.choose(*pod, std::array{Keep::kFilesystem});
  if (possible) {
    hook.outcome =
        co_await keeper_.save(pod, pods_.address_of(*sandbox, *pod),
                              sandbox->status()["checkpointId"].string(), *possible, true);
  } else {
    hook.outcome = possible.error();
  }
  queue_.add(sandbox->key());
}

Task<> Upgrader::run(Hook& hook, ObjectPtr sandbox, ObjectPtr pod, std::string name) {
  if (!pod || pod->deleting() || is_finished(*pod)) {
    hook.outcome = fail(Code::kNotFound, "the pod has ended");
  } else if (!wants_init(*sandbox) || !pods_.runs_agent(*sandbox, *pod)) {
    hook.outcome = fail(Code::kInvalid, "the sandbox has no agent that would run it");
  } else {
    hook.outcome = co_await run_hook(context_, pods_.address_of(*sandbox, *pod),
                                     context_.vault.access_token(*sandbox),
                                     sandbox->spec()["lifecycle"][name].json());
  }
  queue_.add(sandbox->key());
}

}  // namespace sandbar::kruise

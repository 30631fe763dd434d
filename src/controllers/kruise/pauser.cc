#include "controllers/kruise/pauser.h"

#include <array>

#include "controllers/kruise/blueprint.h"
#include "controllers/pods.h"
#include "objects/kruise.h"
#include "objects/kruise_changes.h"
#include "objects/kruise_pause.h"

namespace sandbar::kruise {
namespace {

constexpr std::array<std::string_view, 4> kPodSourceFields{"template", "templateRef",
                                                           "volumeClaimTemplates", "runtimes"};
// One that was saved has nothing left to do. OpenKruise gives one that is stopped 5 s.
constexpr int64_t kSavedPodGraceSeconds = 1;
constexpr int64_t kStoppedPodGraceSeconds = 5;

Json pod_sources_in(JsonView spec) {
  JsonObject sources;
  for (const std::string_view field : kPodSourceFields) {
    if (spec[field].present()) sources[field] = spec[field].json();
  }
  return sources;
}

bool awaits_upgrade(const Object& sandbox, const PauseRecord& record) {
  return sandbox.spec()["upgradePolicy"]["type"].present() && !record.spec.is_null() &&
         pod_revision_of(record.spec) != pod_revision_of(sandbox.spec());
}

// A checkpoint fits only the pod that it was taken of, and hooks expect that one too. An edit made
// during the pause is then carried out as on any running sandbox.
ObjectPtr as_it_was_paused(const ObjectPtr& sandbox, const PauseRecord& record) {
  if (record.spec.is_null() || (record.kept == Keep::kNothing && !awaits_upgrade(*sandbox, record)))
    return sandbox;
  auto old = std::make_shared<Object>(*sandbox);
  for (const std::string_view field : kPodSourceFields) {
    erase(old->json(), {"spec", field});
    const JsonView value = JsonView(record.spec)[field];
    if (value.present()) place(old->json(), {"spec", field}) = value.json();
  }
  return old;
}

Condition paused_condition(const Object& sandbox, const PauseRecord& record) {
  using enum PauseStage;
  Condition paused{"SandboxPaused", false, "Pending", ""};
  if (record.stage == kFrozen || record.stage == kMoving) {
    paused = {paused.type, true, "FreezePauseSucceed", "its processes are frozen in its pod"};
  } else if (record.stage >= kStored && record.kept == Keep::kNothing) {
    paused = {paused.type, true, "StopPauseSucceed", "only its volumes are kept"};
    if (sandbox.spec()["persistentContents"].present()) {
      paused.message += ": spec.persistentContents needs spec.pauseStrategy.type Hibernate";
    }
  } else if (record.stage >= kStored) {
    paused = {paused.type, true, "SnapshotPauseSucceed",
              record.kept == Keep::kMemory ? "its memory and files are in a checkpoint"
                                           : "its files are in a checkpoint"};
  } else if (record.failure && record.stage != kReleasing) {
    paused = {paused.type, false, "CheckpointFailed", record.failure->message};
  } else if (!record.checkpoint.empty()) {
    paused.reason = record.stage == kSaving ? "CheckpointCreating" : "CheckpointSucceeded";
  }
  return paused;
}

void drop_condition(Json& status, std::string_view type) {
  if (!find_condition(status, type).present()) return;
  JsonArray& conditions = place_array(status, {"conditions"});
  conditions.erase(
      std::ranges::find(conditions, type, [](JsonView c) { return c["type"].text(); }));
}

void report_pause(Json& status, const Object& sandbox, const PauseRecord& record, Time now) {
  const bool wanted = sandbox.spec()["paused"].flag();
  const std::string failure = record.failure ? record.failure->message : "";
  if (record.stage == PauseStage::kAwake) {
    drop_condition(status, "SandboxPaused");
    if (record.failure) set_condition(status, paused_condition(sandbox, record), now);
    if (record.failure) place(status, {"message"}) = "it could not be paused: " + failure;
    if (pause_record_of(sandbox).stage == PauseStage::kAwake) return;
    place(status, {"phase"}) = "Running";
    if (!record.failure) set_condition(status, {"SandboxResumed", true, "ResumePod", ""}, now);
    return;
  }
  const bool resuming = record.stage == PauseStage::kRestoring;
  place(status, {"phase"}) = resuming ? "Resuming" : "Paused";
  set_condition(status, paused_condition(sandbox, record), now);
  if (resuming || (!wanted && record.failure)) {
    set_condition(status, {"SandboxResumed", false, "CreatePod", failure}, now);
  } else {
    drop_condition(status, "SandboxResumed");
  }
  if (record.memory_lost && !condition_holds(status, kMemoryLostCondition)) {
    set_condition(status,
                  {std::string(kMemoryLostCondition), true, "ContainerRestarted",
                   "its container was started again while it was frozen"},
                  now);
  }
  if (!resuming || record.failure) report(status, {false, "PodReady", failure}, now);
  if (record.stage != PauseStage::kStored) return;
  // Another pod may get that address.
  for (const std::string_view field : {"podInfo", "sandboxIp", "nodeName"}) erase(status, {field});
  drop_condition(status, "RuntimeInitialized");
}

}  // namespace

bool Pauser::concerns(const Object& sandbox, const ObjectPtr& pod) {
  if (is_finished(sandbox)) return false;
  const std::string_view phase = sandbox.status()["phase"].text();
  if (phase == "Paused" || phase == "Resuming") return true;
  if (!sandbox.spec()["paused"].flag()) {
    return sandbox.status()["pause"]["failure"].present() && pod;
  }
  if (phase != "Running") return !pod && phase != kUpgradingPhase;
  if (!pod || pod->deleting() || is_finished(*pod)) return false;
  // A change of the pod that was asked for goes first.
  const bool changing =
      !is_current(*pod, sandbox) &&
      (sandbox.spec()["upgradePolicy"]["type"].present() ||
       find_condition(sandbox.status(), kInPlaceCondition)["reason"].text() != "Failed");
  return !changing && (has_started(sandbox) || pause_levels_of(sandbox) == "stop");
}

Task<Result<bool>> Pauser::keep_time(ObjectPtr sandbox) {
  const std::optional<Time> due = time_of(sandbox->spec()["pauseTime"]);
  if (!due || sandbox->spec()["paused"].flag() || is_finished(*sandbox)) co_return false;
  if (*due > context_.executor.now()) {
    queue_.add_at(sandbox->key(), *due);
    co_return false;
  }
  // The time goes, or a resume would be undone at once. At this version: it may have been moved.
  Json patch;
  place(patch, {"spec"}) = JsonObject{{"paused", true}, {"pauseTime", nullptr}};
  place(patch, {"metadata", "resourceVersion"}) = std::to_string(sandbox->version());
  if (const std::string_view level = sandbox->annotation(kAutoPauseAnnotation); !level.empty()) {
    place(patch, {"metadata", "annotations"}) =
        JsonObject{{kPauseLevelAnnotation, level}, {kResumeLevelAnnotation, nullptr}};
  }
  CO_TRY(co_await context_.caches.of(kinds::sandbox()).patch(sandbox->key(), std::move(patch)));
  co_return true;
}

Task<Result<>> Pauser::step(ObjectPtr sandbox, ObjectPtr pod, Json& status) {
  Sleeper sleeper{.object = sandbox, .record = pause_record_of(*sandbox), .pod = pod};
  const PauseStage stage = sleeper.record.stage;
  const ObjectPtr source = as_it_was_paused(sandbox, sleeper.record);
  const bool upgrading = awaits_upgrade(*sandbox, sleeper.record);
  if (sandbox->spec()["paused"].flag() && !upgrading) sleeper.levels = pause_levels_of(*sandbox);
  sleeper.keeps_address = keeps_address(*sandbox);
  if (pod) sleeper.address = pods_.address_of(*sandbox, *pod);
  Readiness readiness;
  if (pod && stage == PauseStage::kRestoring && sleeper.levels.empty()) {
    readiness = co_await pods_.observe(source, pod, status);
    report(status, readiness, context_.executor.now());
    sleeper.usable = readiness.ready;
    if (readiness.is_broken()) sleeper.trouble = readiness.message;
  }

  PauseOutcome outcome = co_await keeper_.step(std::move(sleeper));
  PauseRecord& record = outcome.record;
  Result<> acted = co_await act(outcome, source, pod);
  if (stage == PauseStage::kAwake && pod) {
    record.spec = pod_sources_in(sandbox->spec());
    if (record.kept != Keep::kNothing && sandbox->spec()["templateRef"].present()) {
      Result<Json> made_from = parse_json(pod->annotation(kBlueprintAnnotation));
      if (!made_from) made_from = pods_.blueprint(*sandbox);
      if (made_from) place(record.spec, {kPausedBlueprintField}) = std::move(*made_from);
    }
  }
  if (record.stage == PauseStage::kAwake && stage != PauseStage::kRestoring && pod) {
    readiness = co_await pods_.observe(source, pod, status);
    report(status, readiness, context_.executor.now());
  }
  if (pod) note_memory_loss(status, *pod, context_.executor.now());
  record.write_to(status);
  report_pause(status, *sandbox, record, context_.executor.now());
  if (upgrading) {
    // Its SandboxUpdateOps would take it for done.
    place(status, {"observedGeneration"}) = sandbox->status()["observedGeneration"].integer();
  }
  if (outcome.again) queue_.add_at(sandbox->key(), *outcome.again);
  co_return acted ? readiness.outcome : acted;
}

Task<Result<>> Pauser::act(PauseOutcome& outcome, ObjectPtr sandbox, ObjectPtr pod) {
  if (outcome.act == plan::PauseStep::Act::kRemovePod) {
    const bool saved = outcome.record.kept != Keep::kNothing;
    co_return co_await pods_.remove(sandbox, pod,
                                    saved ? kSavedPodGraceSeconds : kStoppedPodGraceSeconds);
  }
  if (outcome.act != plan::PauseStep::Act::kCreatePod) co_return Result<>();
  Result<> created = co_await pods_.create(sandbox);
  if (!created && !created.failed_with(Code::kConflict)) {
    const Code code = created.failed_with(Code::kNotFound) ? Code::kInternal : created.error().code;
    keeper_.note_failure(outcome, *sandbox, {code, created.error().message});
  }
  co_return created;
}

}  // namespace sandbar::kruise

#include "controllers/opensandbox/batch_pause.h"

#include <algorithm>

#include "controllers/opensandbox/batch_status.h"
#include "controllers/opensandbox/member_pod.h"
#include "controllers/opensandbox/pool_status.h"
#include "objects/patch.h"

namespace sandbar::opensandbox {
namespace {

constexpr std::string_view kNeedsOneReplica = "spec.pause: only a batch with 1 replica can pause";
constexpr std::string_view kNeedsPod = "spec.pause: it has no pod to save";
constexpr Duration kUpstreamSnapshotRetry = 5s;

bool was_paused_upstream(const Object& batch) {
  return batch.status()["phase"].text() == "Paused" && pause_stage_of(batch) == PauseStage::kAwake;
}

Condition failure_condition(const Object& batch, const Error& failure) {
  if (!batch.spec()["pause"].flag())
    return {"ResumeFailed", true, "RestoreFailed", failure.message};
  Condition condition{"PauseFailed", true, "SnapshotFailed", failure.message};
  if (failure.message == kNeedsOneReplica) condition.reason = "UnsupportedReplicas";
  if (failure.message == kNeedsPod) condition.reason = "PodNotFound";
  return condition;
}

Json spec_patch_of(const Object& batch, Json spec) {
  Json patch;
  place(patch, {"metadata", "resourceVersion"}) = std::to_string(batch.version());
  place(patch, {"spec"}) = std::move(spec);
  return patch;
}

// Null if its spec starts from the checkpoint already.
Json starting_from(const Object& batch, const PauseRecord& record) {
  Json spec;
  if (batch.spec()["poolRef"].present()) {
    // All of a template that only served to choose its pool must go.
    place(spec, {"template"}) =
        patch_toward(batch.spec()["template"].json(), JsonView(record.spec)["template"].json());
    place(spec, {"poolRef"}) = nullptr;
  } else if (Origin::in(batch.spec()["template"]["metadata"]).checkpoint == record.checkpoint) {
    return spec;
  }
  place(spec, {"template", "metadata", "annotations", state::kRestoreAnnotation}) =
      record.checkpoint;
  return spec;
}

}  // namespace

ObjectPtr only_pod_of(const Books& books, const BatchView& view) {
  const Object& batch = *view.object;
  if (view.pool.name.empty()) {
    ObjectPtr pod = books.batch_pods.find({view.pool.ns, indexed_name(batch, 0)});
    return pod && pod->controlled_by(batch) ? pod : nullptr;
  }
  const PoolBookPtr book = books.pool(view.pool);
  const std::vector<std::string>& names = view.allocation.pods;
  const bool held = book && !names.empty() && view.allocation.keeps(names.front()) &&
                    book->ledger.holder_of(names.front()) == view.holder;
  return held ? book->pod(names.front()) : nullptr;
}

void show_pause(Json& status, const Object& batch, const PauseRecord& record, Time now) {
  record.write_to(status);
  std::vector<Condition> own;
  if (record.stage == PauseStage::kStored) {
    place(status, {"phase"}) = "Paused";
    own.push_back({"Paused", true, "Paused", "its files are in a checkpoint"});
  } else if (record.stage != PauseStage::kAwake) {
    const bool resuming = record.stage == PauseStage::kRestoring;
    place(status, {"phase"}) = resuming ? "Resuming" : "Pausing";
    own.push_back({"Progressing", true, resuming ? "ResumeInProgress" : "PauseInProgress", ""});
  }
  if (record.failure) own.push_back(failure_condition(batch, *record.failure));
  JsonArray kept;
  for (const JsonView condition : JsonView(status)["conditions"].items()) {
    const std::string_view type = condition["type"].text();
    const bool of_pods = type == "Ready" || type == "Progressing";
    if (type.starts_with("Pause") || type == "ResumeFailed") continue;
    if (!of_pods || record.stage == PauseStage::kAwake) kept.push_back(condition.json());
  }
  erase(status, {"conditions"});
  if (!kept.empty()) place(status, {"conditions"}) = std::move(kept);
  set_conditions(status, batch.status(), own, now);
}

bool BatchPauser::concerns(const Object& batch) {
  return batch.spec()["pause"].flag() || batch.status()["pause"].present() ||
         was_paused_upstream(batch);
}

Json BatchPauser::template_for(const BatchView& view, const Object& pod) const {
  const PoolBookPtr book = books_.pool(view.pool);
  if (!book) return {};
  Json source = book->pool->spec()["template"].json();
  // The pod may be of an earlier revision.
  for (Json& container : place_array(source, {"spec", "containers"})) {
    const JsonView running =
        find_named(pod.spec()["containers"], JsonView(container)["name"].text());
    if (running.present()) place(container, {"image"}) = running["image"].json();
  }
  return JsonObject{{"template", std::move(source)}};
}

Task<Result<bool>> BatchPauser::step(BatchViewPtr view) {
  const ObjectPtr batch = view->object;
  if (was_paused_upstream(*batch)) co_return co_await resume_upstreams(batch);
  const ObjectPtr pod = only_pod_of(books_, *view);
  Sleeper sleeper{.object = batch, .record = PauseRecord::of(*batch), .pod = pod};
  const PauseStage stage = sleeper.record.stage;
  if (batch->spec()["pause"].flag()) sleeper.levels = "filesystem";
  if (pod) {
    const PodFacts facts(*pod);
    sleeper.address = address_of(*pod, context_.vault);
    sleeper.usable = facts.ready;
    sleeper.trouble = facts.trouble.message;
  }

  PauseOutcome outcome{sleeper.record};
  const bool single = batch->spec()["replicas"].integer() == 1;
  if (stage == PauseStage::kAwake && !sleeper.levels.empty() && (!single || !pod)) {
    keeper_.note_failure(outcome, *batch,
                         {Code::kInvalid, std::string(single ? kNeedsPod : kNeedsOneReplica)});
  } else {
    if (stage == PauseStage::kAwake && sleeper.record.failure &&
        sleeper.record.failure->message == kNeedsPod)
      sleeper.record.failure.reset();
    outcome = co_await keeper_.step(std::move(sleeper));
  }
  if (outcome.again) books_.queues.batches.add_at(batch->key(), *outcome.again);
  if (stage == PauseStage::kAwake && pod) outcome.record.spec = template_for(*view, *pod);
  // It is frozen, so even a pool that reuses its pods must not get it back.
  if (outcome.act == plan::PauseStep::Act::kRemovePod) {
    CO_TRY_ASSIGN(const ObjectPtr stored, co_await books_.batches.refresh(batch->key()));
    if (stored->version() != batch->version()) co_return true;
    const DeleteOptions soon{.grace_seconds = 1};
    Cache& pods = view->pool.name.empty() ? books_.batch_pods : books_.pool_pods;
    CO_TRY(co_await pods.remove(pod, soon));
  }
  if (Json spec =
          stage >= PauseStage::kReleasing ? starting_from(*batch, PauseRecord::of(*batch)) : Json();
      !spec.is_null()) {
    CO_TRY(co_await books_.batches.patch(batch->key(), spec_patch_of(*batch, std::move(spec))));
    co_return true;
  }
  co_return co_await write_record(batch, std::move(outcome.record));
}

Task<Result<bool>> BatchPauser::write_record(ObjectPtr batch, PauseRecord record) {
  Json status = status_as_it_is(*batch);
  show_pause(status, *batch, record, context_.executor.now());
  if (JsonView(status)["pause"].json() == batch->status()["pause"].json()) co_return false;
  place(status, {"pauseObservedGeneration"}) = batch->generation();
  // A task that the pause cuts short runs again in the next pod.
  if (record.stage == PauseStage::kReleasing && !batch->status()["tasks"].items().empty() &&
      !task_record_of(*batch, 0).ended()) {
    place_array(status, {"tasks"}).at(0) = TaskRecord().json();
  }
  CO_TRY(co_await books_.batches.set_status(batch, std::move(status)));
  co_return true;
}

// Its files are in the images that OpenSandbox's own controller pushed.
Task<Result<bool>> BatchPauser::resume_upstreams(ObjectPtr batch) {
  if (batch->spec()["pause"].flag(true)) co_return true;
  const Key key{std::string(batch->ns()), fmt::format("{}-pause", batch->name())};
  const Result<ObjectPtr> snapshot = co_await context_.caches.store().get(snapshot_kind(), key);
  if (!snapshot && !snapshot.failed_with(Code::kNotFound)) co_return snapshot.error();
  const Time now = context_.executor.now();
  if (!snapshot || (*snapshot)->status()["phase"].text() != "Succeed") {
    const Condition refusal{"ResumeFailed", true,
                            snapshot ? "SnapshotNotReady" : "SnapshotNotFound",
                            fmt::format("its files are in the SandboxSnapshot {}", key.name)};
    books_.queues.batches.add_at(batch->key(), now + kUpstreamSnapshotRetry);
    CO_TRY(co_await books_.batches.set_status(batch, status_with(*batch, refusal, now)));
    co_return true;
  }
  Json spec;
  JsonArray& containers = place_array(spec, {"template", "spec", "containers"});
  containers = batch->spec()["template"]["spec"]["containers"].items();
  for (const JsonView saved : (*snapshot)->status()["containers"].items()) {
    for (Json& container : containers) {
      if (JsonView(container)["name"].text() != saved["containerName"].text()) continue;
      place(container, {"image"}) = saved["imageUri"].json();
    }
  }
  CO_TRY_ASSIGN(
      batch, co_await books_.batches.patch(batch->key(), spec_patch_of(*batch, std::move(spec))));
  Json status = status_as_it_is(*batch);
  place(status, {"phase"}) = "Resuming";
  CO_TRY(co_await books_.batches.set_status(batch, std::move(status)));
  co_return true;
}

}  // namespace sandbar::opensandbox

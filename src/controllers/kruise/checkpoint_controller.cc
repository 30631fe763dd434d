#include "controllers/kruise/checkpoint_controller.h"

#include <algorithm>

#include "controllers/kruise/blueprint.h"
#include "controllers/kruise/checkpoints.h"
#include "controllers/kruise/sandbox_pods.h"
#include "controllers/restore.h"
#include "objects/kruise.h"
#include "objects/kruise_changes.h"

namespace sandbar::kruise {
namespace {

constexpr size_t kCheckpointWorkers = 32;
constexpr Duration kPodPatience = 1s;

Key source_key_of(const Object& checkpoint) {
  const std::string_view sandbox = checkpoint.spec()["sandboxName"].text();
  return {std::string(checkpoint.ns()),
          std::string(sandbox.empty() ? checkpoint.spec()["podName"].text() : sandbox)};
}

bool is_creating(const Object& checkpoint) {
  return checkpoint.status()["phase"].text() == "Creating";
}

bool keeps_running(const Object& checkpoint) { return checkpoint.spec()["keepRunning"].flag(true); }

// Of a sandbox that has given up its pod: what of its checkpoint the first of `levels` can take.
Result<Keep> choose_from(Keep stored, std::span<const Keep> levels) {
  for (const Keep keep : levels) {
    if (keep <= stored) return keep;
  }
  return fail(Code::kUnsupported, "the sandbox was paused without its {}: resume it first",
              stored == Keep::kNothing ? "files" : "memory");
}

}  // namespace

CheckpointController::CheckpointController(const Context& context, Keeper& keeper)
    : context_(context),
      keeper_(keeper),
      checkpoints_(context.caches.of(checkpoint_kind())),
      sandboxes_(context.caches.of(kinds::sandbox())),
      templates_(context.caches.of(kinds::sandbox_template())),
      collector_(context, keeper.prefix(),
                 {{&checkpoint_kind(), ""},
                  {&kinds::sandbox_template(), ""},
                  {&kinds::sandbox_set(), ""},
                  {&kinds::sandbox(), ""},
                  {&kinds::pod(), std::string(kNeedsCheckpointLabel)}}),
      queue_(context.executor, "checkpoint",
             context.settings.workers_for(checkpoint_kind(), kCheckpointWorkers),
             std::bind_front(&CheckpointController::reconcile, this)) {
  listening_.push_back(checkpoints_.listen([this](const ObjectPtr&, const ObjectPtr& after) {
    if (after) queue_.add(after->key());
  }));
  listening_.push_back(sandboxes_.listen([this](const ObjectPtr& before, const ObjectPtr& after) {
    if (waiting_.empty()) return;
    const auto waiters = waiting_.extract((after ? after : before)->key());
    if (!waiters) return;
    for (const Key& checkpoint : waiters.mapped()) queue_.add(checkpoint);
  }));
}

void CheckpointController::start() {
  queue_.start();
  collector_.start();
}

Task<Result<>> CheckpointController::reconcile(Key key) {
  ObjectPtr checkpoint = checkpoints_.find(key);
  if (!checkpoint) co_return Result<>();
  if (checkpoint->deleting()) co_return co_await finalize(checkpoint);
  if (!is_finished(*checkpoint)) {
    const Result<> taken = co_await take(checkpoint);
    if (taken || taken.failed_with(Code::kConflict)) co_return taken;
    CO_TRY(co_await spare_source(checkpoint));
    co_return co_await conclude(checkpoint, taken);
  }
  const Result<Duration> ttl = read_ttl(checkpoint->spec()["ttlAfterFinished"].text());
  if (!ttl) co_return Result<>();
  const Time end =
      time_of(checkpoint->status()["completionTime"]).value_or(checkpoint->created()) + *ttl;
  if (end > context_.executor.now()) {
    queue_.add_at(key, end);
    co_return Result<>();
  }
  const DeleteOptions unchanged{.version = checkpoint->version()};
  co_return co_await checkpoints_.remove(checkpoint, unchanged);
}

// Past the caches, which may not show a source that is only just there.
Task<Result<CheckpointController::Source>> CheckpointController::find_source(ObjectPtr checkpoint) {
  const Key key = source_key_of(*checkpoint);
  const Result<ObjectPtr> sandbox = co_await sandboxes_.refresh(key);
  const Result<ObjectPtr> pod = co_await context_.caches.store().get(kinds::pod(), key);
  for (const Result<ObjectPtr>* found : {&sandbox, &pod}) {
    if (*found || found->failed_with(Code::kNotFound)) continue;
    co_return Error{Code::kConflict, found->error().message};
  }
  Source source{sandbox ? *sandbox : nullptr, pod ? *pod : nullptr};
  const bool of_sandbox = !checkpoint->spec()["sandboxName"].text().empty();
  if (source.pod && !(source.sandbox && source.pod->controlled_by(*source.sandbox))) {
    (of_sandbox ? source.pod : source.sandbox) = nullptr;
  }
  if (source.pod) {
    source.address = {std::string(source.pod->uid()), source.pod->status()["podIP"].string(),
                      source.sandbox ? context_.vault.init_secret(*source.sandbox) : ""};
  }
  co_return source;
}

Task<Result<>> CheckpointController::take(ObjectPtr& checkpoint) {
  CO_TRY(check_checkpoint(checkpoint->spec(), nullptr));
  if (std::ranges::count(checkpoint->metadata()["finalizers"].strings(), kCheckpointFinalizer) ==
      0) {
    Object guarded = *checkpoint;
    place_array(guarded.json(), {"metadata", "finalizers"}).emplace_back(kCheckpointFinalizer);
    const Result<ObjectPtr> written = co_await checkpoints_.update(std::move(guarded));
    if (!written) co_return Error{Code::kConflict, written.error().message};
    checkpoint = *written;
  }
  CO_TRY_ASSIGN(const Source source, co_await find_source(checkpoint));
  const ObjectPtr main = source.sandbox ? source.sandbox : source.pod;
  if (main && !main->deleting() && !is_finished(*main)) {
    CO_TRY_ASSIGN(const bool saved, co_await save(checkpoint, source));
    if (!saved) co_return Result<>();
  } else {
    // It may have been saved and then ended, just before a crash.
    Result<> whole =
        fail(Code::kNotFound, "{} is not running", quote(source_key_of(*checkpoint).name));
    if (is_creating(*checkpoint)) whole = co_await keeper_.check(origin_in(*checkpoint).checkpoint);
    CO_TRY(whole);
  }
  if (source.sandbox) CO_TRY(co_await make_template(checkpoint, source.sandbox));
  if (!keeps_running(*checkpoint)) {
    const Result<> ended = co_await end_source(checkpoint, source);
    if (!ended) co_return Error{Code::kConflict, ended.error().message};
  }
  const Result<> noted = co_await conclude(checkpoint, Result<>());
  if (!noted) co_return Error{Code::kConflict, noted.error().message};
  co_return noted;
}

Task<Result<bool>> CheckpointController::save(ObjectPtr& checkpoint, Source source) {
  using enum PauseStage;
  CO_TRY_ASSIGN(const std::vector<Keep> levels, checkpoint_levels_of(checkpoint->spec()));
  const PauseRecord pause = source.sandbox ? pause_record_of(*source.sandbox) : PauseRecord();
  if (pause.stage == kReleasing || pause.stage == kStored) {
    CO_TRY_ASSIGN(const Keep kept, choose_from(pause.kept, levels));
    CO_TRY(co_await begin(checkpoint, pause.checkpoint, kept));
    co_return true;
  }
  const bool steady =
      !source.sandbox ||
      (has_started(*source.sandbox) && !is_being_recycled(*source.sandbox) &&
       !is_being_upgraded(*source.sandbox) && (pause.stage == kAwake || pause.stage == kFrozen));
  if (!steady || !source.pod || source.pod->deleting() || awaits_restore(*source.pod) ||
      !agent_status_of(*source.pod)["state"]["running"].present()) {
    if (!checkpoint->status()["phase"].present()) {
      Json status = JsonObject{{"phase", "Pending"}, {"message", "its source is not running yet"}};
      std::ignore = co_await checkpoints_.set_status(checkpoint, std::move(status));
    }
    if (source.sandbox && sandboxes_.find(source.sandbox->key()) == source.sandbox && !steady) {
      waiting_[source.sandbox->key()].insert(checkpoint->key());
    } else {
      queue_.add_at(checkpoint->key(), context_.executor.now() + kPodPatience);
    }
    co_return false;
  }
  CO_TRY_ASSIGN(Keep kept, keeper_.choose(*source.pod, levels));
  std::string id = keeper_.new_id();
  if (is_creating(*checkpoint)) {
    id = origin_in(*checkpoint).checkpoint;
    kept = keep_named(checkpoint->status()["level"].text()).value_or(kept);
  }
  CO_TRY(co_await begin(checkpoint, id, kept));
  const Result<> saved =
      co_await keeper_.save(source.pod, source.address, id, kept, keeps_running(*checkpoint));
  if (!levels_left_after(saved, kept, levels).empty()) {
    CO_TRY(co_await begin(checkpoint, keeper_.new_id(), Keep::kFilesystem));
    co_return false;
  }
  if (saved) co_return true;
  // A pause may have taken the pod away, and left a checkpoint of its own.
  const ObjectPtr now = source.sandbox ? sandboxes_.find(source.sandbox->key()) : nullptr;
  if (now && pause_stage_of(*now) > kThawing)
    co_return Error{Code::kConflict, saved.error().message};
  co_return Error{saved.failed_with(Code::kConflict) ? Code::kInternal : saved.error().code,
                  saved.error().message};
}

Task<Result<>> CheckpointController::begin(ObjectPtr& checkpoint, std::string id, Keep kept) {
  Json status = JsonObject{{"phase", "Creating"},
                           {"observedGeneration", checkpoint->generation()},
                           {"checkpointId", id},
                           {"level", name_of(kept)}};
  const Result<ObjectPtr> written = co_await checkpoints_.set_status(checkpoint, std::move(status));
  if (!written) co_return Error{Code::kConflict, written.error().message};
  checkpoint = *written;
  co_return Result<>();
}

Task<Result<>> CheckpointController::make_template(ObjectPtr checkpoint, ObjectPtr sandbox) {
  if (checkpoint->label(kNoTemplateLabel) == "true") co_return Result<>();
  const Origin origin = origin_in(*checkpoint);
  CO_TRY_ASSIGN(Json spec, clone_spec(context_, *sandbox, origin));
  Object wanted = kinds::sandbox_template().make(checkpoint->key());
  wanted.set_controller(*checkpoint);
  wanted.set_label(kCheckpointIdLabel, origin.checkpoint);
  place(wanted.json(), {"spec"}) = std::move(spec);
  Result<ObjectPtr> made = co_await templates_.create(std::move(wanted));
  if (made.failed_with(Code::kAlreadyExists)) made = co_await templates_.refresh(checkpoint->key());
  if (!made && (is_passing(made.error()) || made.failed_with(Code::kNotFound))) {
    co_return Error{Code::kConflict, made.error().message};
  }
  CO_TRY(made);
  const JsonView owner = (*made)->controller();
  if (owner["kind"].text() != checkpoint_kind().name ||
      owner["name"].text() != checkpoint->name()) {
    co_return fail(Code::kAlreadyExists,
                   "there is a SandboxTemplate {} already: choose another name",
                   quote(checkpoint->name()));
  }
  if ((*made)->controlled_by(*checkpoint) &&
      (*made)->label(kCheckpointIdLabel) == origin.checkpoint)
    co_return Result<>();
  std::ignore = co_await templates_.remove(*made);
  co_return fail(Code::kConflict, "its template was left by an earlier try");
}

Task<Result<>> CheckpointController::end_source(ObjectPtr checkpoint, Source source) {
  if (source.sandbox && !is_finished(*source.sandbox)) {
    Json status = source.sandbox->status().json();
    erase(status, {"pause"});
    place(status, {"phase"}) = "Succeeded";
    const std::string message = fmt::format("the Checkpoint {} ended it", checkpoint->name());
    report(status, {false, "PodReady", message}, context_.executor.now());
    CO_TRY(co_await sandboxes_.set_status(source.sandbox, std::move(status)));
  }
  if (!source.pod) co_return Result<>();
  const DeleteOptions soon{.uid = source.address.uid, .grace_seconds = 1};
  const Result<> removed =
      co_await context_.caches.store().remove(kinds::pod(), source.pod->key(), soon);
  co_return removed.failed_with(Code::kNotFound) ? Result<>() : removed;
}

Task<Result<>> CheckpointController::conclude(ObjectPtr& checkpoint, Result<> outcome) {
  Json status = checkpoint->status().json();
  if (!outcome) {
    status = JsonObject{{"message", outcome.error().message},
                        {"code", http_status(outcome.error().code)}};
    context_.events.record(*checkpoint, Events::Type::kWarning, "CheckpointFailed",
                           outcome.error().message);
  }
  place(status, {"phase"}) = outcome ? "Succeeded" : "Failed";
  place(status, {"observedGeneration"}) = checkpoint->generation();
  place(status, {"completionTime"}) = format_time(context_.executor.now(), 6);
  CO_TRY_ASSIGN(checkpoint, co_await checkpoints_.set_status(checkpoint, std::move(status)));
  co_return Result<>();
}

Task<Result<>> CheckpointController::spare_source(ObjectPtr checkpoint) {
  if (!is_creating(*checkpoint) || keeps_running(*checkpoint)) co_return Result<>();
  CO_TRY_ASSIGN(const Source source, co_await find_source(checkpoint));
  if (!source.pod || source.pod->deleting() || is_finished(*source.pod)) co_return Result<>();
  if (source.sandbox && is_finished(*source.sandbox))
    co_return co_await end_source(checkpoint, source);
  if (source.sandbox && pause_stage_of(*source.sandbox) != PauseStage::kAwake) co_return Result<>();
  co_return co_await keeper_.thaw(source.address);
}

Task<Result<>> CheckpointController::finalize(ObjectPtr checkpoint) {
  std::vector<std::string> finalizers = checkpoint->metadata()["finalizers"].strings();
  if (std::erase(finalizers, kCheckpointFinalizer) == 0) co_return Result<>();
  CO_TRY(co_await spare_source(checkpoint));
  if (const ObjectPtr own = templates_.find(checkpoint->key());
      own && own->controlled_by(*checkpoint)) {
    CO_TRY(co_await templates_.remove(own));
  }
  // A store that is out of reach must not hold the object up: the collector tries again.
  if (std::string id = origin_in(*checkpoint).checkpoint; !id.empty()) {
    std::ignore = co_await collector_.release(std::move(id), checkpoint);
  }
  Object released = *checkpoint;
  place(released.json(), {"metadata", "finalizers"}) = json_of(finalizers);
  const Result<ObjectPtr> written = co_await checkpoints_.update(std::move(released));
  if (!written.failed_with(Code::kNotFound)) CO_TRY(written);
  co_return Result<>();
}

}  // namespace sandbar::kruise

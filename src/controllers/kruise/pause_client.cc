#include "controllers/kruise/pause_client.h"

#include "controllers/keeper.h"
#include "objects/kruise.h"
#include "objects/kruise_changes.h"
#include "objects/patch.h"

namespace sandbar::kruise {
namespace {

constexpr int kMostPauseConflicts = 8;

bool is_asked_to_pause(const Object& sandbox) { return sandbox.spec()["paused"].flag(); }

// Of a request that was made at `generation`, or later.
std::optional<Error> failure_since(const Object& sandbox, int64_t generation) {
  const PauseRecord record = PauseRecord::of(sandbox);
  if (!record.failure || record.generation < generation) return std::nullopt;
  Error error = *record.failure;
  // To a client these would say that the sandbox has gone, or is paused already.
  if (error.code == Code::kNotFound || error.code == Code::kConflict) error.code = Code::kInternal;
  return error;
}

bool is_at_rest(const Object& sandbox) {
  using enum PauseStage;
  const PauseStage stage = pause_stage_of(sandbox);
  return stage == kFrozen || stage == kMoving || stage == kReleasing || stage == kStored;
}

bool has_answered_pause(int64_t generation, const Object& sandbox) {
  return is_at_rest(sandbox) || !is_asked_to_pause(sandbox) || is_finished(sandbox) ||
         failure_since(sandbox, generation);
}

bool has_answered_resume(int64_t generation, const Object& sandbox) {
  return !is_paused(sandbox) || is_asked_to_pause(sandbox) || failure_since(sandbox, generation);
}

Json annotation_or_null(std::string_view value) { return value.empty() ? Json() : Json(value); }

Json pause_patch(const PauseOrder& order, Time now, const Object& sandbox) {
  if (is_asked_to_pause(sandbox) && is_paused(sandbox)) return {};
  Json patch;
  Json& annotations = place(patch, {"metadata", "annotations"});
  annotations = JsonObject{{kPauseLevelAnnotation, order.levels}};
  place(annotations, {kResumeLevelAnnotation}) = annotation_or_null(order.cold ? "filesystem" : "");
  if (pauses_at_deadline(sandbox) && sandbox.annotation(kAutoPauseAnnotation).empty()) {
    place(annotations, {kAutoPauseAnnotation}) = order.levels;
  }
  Duration retention = retention_of(sandbox).value_or(kLongestRetention);
  if (!order.retention.empty()) {
    place(annotations, {kRetentionAnnotation}) = order.retention;
    retention = read_retention(order.retention).value();
  }
  Json& spec = place(patch, {"spec"});
  spec = JsonObject{{"paused", true}, {"pauseTime", nullptr}};
  // One that has no end gets none, which is how a resume knows.
  if (deadline_of(sandbox)) place(spec, {"shutdownTime"}) = format_deadline(now + retention);
  return patch;
}

// A restore may take long, and its deadline must not end a sandbox that has yet to run.
bool wakes_at_once(const ResumeOrder& order, const Object& sandbox) {
  return !order.cold && pause_stage_of(sandbox) <= PauseStage::kThawing;
}

Json resume_patch(const ResumeOrder& order, Time now, const Object& sandbox) {
  if (!is_asked_to_pause(sandbox) || (order.by_traffic && !wakes_on_traffic(sandbox))) return {};
  Json patch;
  Json& annotations = place(patch, {"metadata", "annotations"});
  annotations = JsonObject{{kPauseLevelAnnotation, nullptr}};
  place(annotations, {kResumeLevelAnnotation}) = annotation_or_null(order.cold ? "filesystem" : "");
  Object awake;
  place(awake.json(), {"metadata"}) = sandbox.metadata().json();
  if (order.auto_pause && *order.auto_pause != pauses_at_deadline(sandbox)) {
    place(annotations, {kAutoPauseAnnotation}) =
        annotation_or_null(*order.auto_pause ? kDefaultLevel : "");
    merge_patch(awake.json(), patch);
  }
  Json& spec = place(patch, {"spec"});
  if (deadline_of(sandbox)) {
    const Duration waking = wakes_at_once(order, sandbox) ? Duration() : Keeper::kSaveTime;
    spec = deadline_patch(awake, now + waking + order.lifetime);
  }
  place(spec, {"paused"}) = false;
  return patch;
}

Json woken_patch(Time deadline, const Object& sandbox) {
  if (is_asked_to_pause(sandbox)) return {};
  Json patch;
  place(patch, {"metadata", "annotations", kResumeLevelAnnotation}) = nullptr;
  if (deadline_of(sandbox)) place(patch, {"spec"}) = deadline_patch(sandbox, deadline);
  return patch;
}

Json retention_patch(const std::string& text, Time now, const Object& sandbox) {
  Json patch;
  place(patch, {"metadata", "annotations", kRetentionAnnotation}) = annotation_or_null(text);
  std::optional<Time> from = time_of(sandbox.spec()["pauseTime"]);
  if (is_asked_to_pause(sandbox) && (deadline_of(sandbox) || !text.empty())) from = now;
  if (from) {
    const Duration retention = text.empty() ? kLongestRetention : read_retention(text).value();
    place(patch, {"spec", "shutdownTime"}) = format_deadline(*from + retention);
  }
  return patch;
}

Json undoing(const Json& patch, JsonView before) {
  if (!patch.is_object()) return before.json();
  JsonObject undo;
  for (const auto& [name, value] : patch.get_object()) undo[name] = undoing(value, before[name]);
  return undo;
}

Json unless_edited(int64_t generation, const Json& patch, const Object& sandbox) {
  return sandbox.generation() == generation ? patch : Json();
}

}  // namespace

PauseClient::PauseClient(const Context& context)
    : executor_(context.executor),
      sandboxes_(context.caches.of(kinds::sandbox())),
      quotas_(context),
      waits_(context.executor, sandboxes_),
      locks_(context.executor) {}

Task<Result<PauseClient::Change>> PauseClient::change(ObjectPtr sandbox, Edit edit) {
  const std::string tenancy(sandbox->annotation(kLockAnnotation));
  for (int attempt = 1;; ++attempt) {
    const ObjectPtr now = sandboxes_.find(sandbox->key());
    if (!now || now->uid() != sandbox->uid() || now->annotation(kLockAnnotation) != tenancy ||
        state_of(*now, executor_.now()) == State::kDead) {
      co_return fail(Code::kNotFound, "sandbox {} was not found", quote(id_of(*sandbox)));
    }
    Json patch = edit(*now);
    Change made{now};
    if (patch.is_null()) co_return made;
    made.undo = undoing(patch, now->json());
    place(patch, {"metadata", "resourceVersion"}) = std::to_string(now->version());
    const Result<ObjectPtr> written = co_await sandboxes_.patch(now->key(), std::move(patch));
    if (written) {
      made.sandbox = *written;
      co_return made;
    }
    quotas_.note_failure(*now, written.error());
    if (!written.failed_with(Code::kConflict)) co_return written.error();
    if (attempt == kMostPauseConflicts)
      co_return Error{Code::kUnavailable, written.error().message};
    CO_TRY(co_await sandboxes_.refresh(now->key()));
  }
}

Task<> PauseClient::take_back(Change made) {
  if (made.undo.is_null()) co_return;
  Edit edit = std::bind_front(unless_edited, made.sandbox->generation(), made.undo);
  const Result<Change> undone = co_await change(made.sandbox, std::move(edit));
  if (undone || undone.failed_with(Code::kNotFound)) co_return;
  log::warn("take back a request for sandbox {}: {}", made.sandbox->key().to_string(),
            undone.error().message);
}

Task<Result<ObjectPtr>> PauseClient::pause(ObjectPtr sandbox, PauseOrder order) {
  if (is_paused(*sandbox) && !is_asked_to_pause(*sandbox)) {
    ObjectWaits::Test awake = std::bind_front(has_answered_resume, sandbox->generation());
    CO_TRY_ASSIGN(sandbox, co_await waits_.until(sandbox, std::move(awake), kPatience,
                                                 "wait for the sandbox to wake"));
  }
  if (sandbox->status()["phase"].text() == kUpgradingPhase) {
    co_return fail(Code::kUnavailable, "the sandbox is being upgraded");
  }
  Edit edit = std::bind_front(pause_patch, order, executor_.now());
  CO_TRY_ASSIGN(const Change made, co_await change(sandbox, std::move(edit)));
  const int64_t generation = made.sandbox->generation();
  ObjectWaits::Test answered = std::bind_front(has_answered_pause, generation);
  Result<ObjectPtr> paused =
      co_await waits_.until(made.sandbox, std::move(answered), kPatience, "pause the sandbox");
  if (paused && is_finished(**paused)) co_return fail(Code::kNotFound, "the sandbox has ended");
  if (paused && !is_at_rest(**paused)) {
    if (const std::optional<Error> failure = failure_since(**paused, generation)) paused = *failure;
  }
  if (paused && made.undo.is_null())
    co_return fail(Code::kAlreadyExists, "the sandbox is already paused");
  if (paused) co_return paused;
  // A long save goes on, and the sandbox will be paused.
  const ObjectPtr last = sandboxes_.find(sandbox->key());
  if (last && pause_stage_of(*last) != PauseStage::kSaving) co_await take_back(made);
  co_return paused;
}

Task<Result<PauseClient::Change>> PauseClient::ask_to_resume(ObjectPtr sandbox, ResumeOrder order) {
  const Subscription alone = co_await locks_.hold(std::string(sandbox->uid()));
  Subscription within_quota;
  if (const ObjectPtr now = sandboxes_.find(sandbox->key()); now && is_asked_to_pause(*now)) {
    CO_TRY_ASSIGN(within_quota, co_await quotas_.admit_resume(now));
  }
  Edit edit = std::bind_front(resume_patch, order, executor_.now());
  co_return co_await change(sandbox, std::move(edit));
}

Task<Result<ObjectPtr>> PauseClient::resume(ObjectPtr sandbox, ResumeOrder order) {
  CO_TRY_ASSIGN(const Change made, co_await ask_to_resume(sandbox, order));
  const int64_t generation = made.sandbox->generation();
  ObjectWaits::Test answered = std::bind_front(has_answered_resume, generation);
  CO_TRY_ASSIGN(const ObjectPtr awake, co_await waits_.until(made.sandbox, std::move(answered),
                                                             kPatience, "wake the sandbox"));
  if (is_finished(*awake)) co_return fail(Code::kNotFound, "the sandbox has ended");
  if (is_paused(*awake)) {
    co_await take_back(made);
    co_return failure_since(*awake, generation)
        .value_or(fail(Code::kUnavailable, "the sandbox was paused again as it woke"))
        .within("wake the sandbox");
  }
  // Where another has woken it, the deadline is only extended.
  const bool ends_sooner = !order.by_traffic && deadline_of(*awake).value_or(Time::max()) <
                                                    executor_.now() + order.lifetime;
  if (made.undo.is_null() ? !ends_sooner : wakes_at_once(order, *made.sandbox)) co_return awake;
  Edit edit = std::bind_front(woken_patch, executor_.now() + order.lifetime);
  CO_TRY_ASSIGN(const Change settled, co_await change(awake, std::move(edit)));
  co_return settled.sandbox;
}

Task<Result<>> PauseClient::set_retention(ObjectPtr sandbox, std::string retention) {
  Edit edit = std::bind_front(retention_patch, std::move(retention), executor_.now());
  CO_TRY(co_await change(std::move(sandbox), std::move(edit)));
  co_return Result<>();
}

}  // namespace sandbar::kruise

#include "controllers/keeper.h"

#include <array>

#include "controllers/pods.h"
#include "controllers/restore.h"
#include "store/pod_states.h"

namespace sandbar {
namespace {

constexpr size_t kCheckpointIdLength = 24;
constexpr size_t kMostFailureBytes = 1024;
// Its owner has been told that the pause failed, and takes it for running.
constexpr Duration kThawRetryTime = 1s;

Error cannot_keep_state() {
  return fail(Code::kUnsupported, "pods cannot be frozen or saved here");
}

int64_t restarts_of(const Object& pod) { return agent_status_of(pod)["restartCount"].integer(); }

plan::Pause::Pod judge_pod(const Sleeper& sleeper) {
  using enum plan::Pause::Pod;
  const ObjectPtr& pod = sleeper.pod;
  if (!pod) return kAbsent;
  if (pod->deleting()) return kLeaving;
  if (phase_of(*pod) > plan::Phase::kRunning) return kBroken;
  if (sleeper.record.stage != PauseStage::kRestoring) {
    return agent_status_of(*pod)["state"]["running"].present() ? kReady : kStarting;
  }
  if (sleeper.usable) return kReady;
  return sleeper.trouble.empty() ? kStarting : kBroken;
}

// Whether it has got to where it was asked to be, and so has got over any failure.
bool has_arrived(const plan::Pause& pause, const plan::PauseStep& next) {
  using enum PauseStage;
  if (next.stage == kAwake) return !pause.wanted;
  return next.act == plan::PauseStep::Act::kSave || next.act == plan::PauseStep::Act::kFreeze;
}

}  // namespace

std::vector<Keep> levels_left_after(const Result<>& saved, Keep tried,
                                    std::span<const Keep> levels) {
  if (tried != Keep::kMemory || !saved.failed_with(Code::kUnsupported)) return {};
  std::vector<Keep> left(levels.begin(), levels.end());
  std::erase_if(left, [](Keep keep) { return keep == Keep::kMemory || keep == Keep::kNothing; });
  return left;
}

Keeper::Keeper(const Context& context, char letter, Cache& pods)
    : context_(context),
      prefix_(
          fmt::format("{}{}-", letter,
                      context.vault.derive("checkpoints", context.caches.store().only_namespace())
                          .substr(0, 6))),
      locks_(context.executor),
      listening_(pods.listen([this](const ObjectPtr& before, const ObjectPtr& after) {
        if (!after) frozen_.erase(std::string(before->uid()));
      })) {}

std::string Keeper::new_id() const {
  return prefix_ + random_name(context_.executor, kCheckpointIdLength);
}

Result<Keep> Keeper::choose(const Object& pod, std::span<const Keep> levels) const {
  const PodStates* states = context_.pods.states();
  std::optional<Error> refusal;
  for (const Keep keep : levels) {
    if (keep == Keep::kNothing) return keep;
    const Result<> possible =
        states != nullptr ? states->can_keep(pod, level_of(keep)) : cannot_keep_state();
    if (possible) return keep;
    if (!refusal) refusal = possible.error();
  }
  return refusal.value_or(cannot_keep_state());
}

plan::Pause Keeper::survey(Sleeper& sleeper) const {
  PauseRecord& record = sleeper.record;
  const Time now = context_.executor.now();
  if (record.generation != sleeper.object->generation()) record.failure.reset();
  plan::Pause pause{.stage = record.stage,
                    .kept = record.kept,
                    .pod = judge_pod(sleeper),
                    .wanted = !sleeper.levels.empty(),
                    .cold = resumes_cold(*sleeper.object),
                    .held_back = record.failure && now < record.since + kRetryTime};
  if (record.stage != PauseStage::kFrozen || !sleeper.pod) return pause;
  const int64_t restarts = restarts_of(*sleeper.pod);
  if (std::exchange(record.restarts, restarts) != restarts) record.memory_lost = true;
  const auto known = frozen_.find(sleeper.pod->uid());
  pause.still = known != frozen_.end() && known->second == restarts;
  const Duration limit = context_.settings.freeze_time;
  pause.overdue = !sleeper.keeps_address && limit > 0s && record.since + limit <= now &&
                  choose(*sleeper.pod, std::array{Keep::kMemory}).has_value();
  return pause;
}

Task<PauseOutcome> Keeper::step(Sleeper sleeper) {
  using enum PauseStage;
  plan::Pause pause = survey(sleeper);
  PauseOutcome outcome{sleeper.record};
  PauseRecord& record = outcome.record;
  const Keep usual = keep_named(context_.settings.pause_level).value_or(Keep::kFreeze);
  const auto levels = read_levels(sleeper.levels, usual);
  if (pause.stage == kAwake && pause.wanted && !pause.held_back && sleeper.pod) {
    const Result<Keep> chosen = levels ? choose(*sleeper.pod, *levels) : levels.error();
    if (!chosen) {
      note_failure(outcome, *sleeper.object, chosen.error());
      co_return outcome;
    }
    pause.kept = *chosen;
  }

  plan::PauseStep next = plan::plan_pause(pause);
  const Result<> done = co_await perform(next.act, sleeper);
  const Time now = context_.executor.now();
  Result<Keep> instead = cannot_keep_state();
  if (pause.stage == kSaving && levels && sleeper.pod) {
    instead = choose(*sleeper.pod, levels_left_after(done, pause.kept, *levels));
  }
  if (instead) {
    next = {*instead == Keep::kFreeze ? kFreezing : kSaving, *instead};
  } else if (!done) {
    next = plan::after_failure(pause.stage, pause.kept);
    note_failure(outcome, *sleeper.object, done.error());
  } else if (has_arrived(pause, next)) {
    record.failure.reset();
  }
  if (pause.stage == kAwake && next.stage != kAwake) {
    record.memory_lost = false;
    record.restarts = sleeper.pod ? restarts_of(*sleeper.pod) : 0;
    if (!record.failure || next.stage == kFreezing) record.since = now;
  }
  if (next.stage == kSaving || next.stage == kMoving) {
    if (next.stage != pause.stage || next.kept != pause.kept) record.checkpoint = new_id();
  } else if (next.stage < kReleasing) {
    record.checkpoint.clear();
  }
  record.stage = next.stage;
  record.kept = next.kept;
  outcome.act = next.act;
  if (!done && record.stage == kThawing) {
    outcome.again = now + kThawRetryTime;
  } else if (record.failure && now < record.since + kRetryTime) {
    outcome.again = record.since + kRetryTime;
  } else if (const Time due = record.since + context_.settings.freeze_time;
             record.stage == kFrozen && now < due) {
    outcome.again = due;
  }
  co_return outcome;
}

void Keeper::note_failure(PauseOutcome& outcome, const Object& object, Error error) const {
  error.message = to_valid_utf8(error.message.substr(0, kMostFailureBytes));
  PauseRecord& record = outcome.record;
  const Time now = context_.executor.now();
  // The same again at once changes nothing, or the write of it would bring on yet another try.
  const bool repeated = record.failure && record.failure->message == error.message;
  if (!repeated) {
    context_.events.record(object, Events::Type::kWarning, "PauseFailed", error.message);
  }
  if (!repeated || record.since + kRetryTime <= now) record.since = now;
  record.failure = std::move(error);
  record.generation = object.generation();
  outcome.again = record.since + kRetryTime;
}

Task<Result<>> Keeper::perform(plan::PauseStep::Act act, const Sleeper& sleeper) {
  using enum plan::PauseStep::Act;
  const PauseRecord& record = sleeper.record;
  switch (act) {
    case kFreeze:
      co_return co_await freeze(sleeper.pod, sleeper.address);
    case kThaw:
      co_return co_await thaw(sleeper.address);
    case kSave:
      co_return co_await save(sleeper.pod, sleeper.address, record.checkpoint, record.kept, false);
    case kCheck:
      co_return co_await check(record.checkpoint);
    case kFail:
      co_return fail(Code::kInternal, "its new pod did not start: {}",
                     sleeper.trouble.empty() ? "its containers ended" : sleeper.trouble);
    default:
      co_return Result<>();
  }
}

Task<Result<>> Keeper::freeze(ObjectPtr pod, PodAddress address) {
  PodStates* states = context_.pods.states();
  if (states == nullptr) co_return cannot_keep_state();
  const Subscription alone = co_await locks_.hold(address.uid);
  CO_TRY(co_await with_timeout(context_.executor, kFreezeTime, "freeze the pod",
                               states->freeze(address)));
  frozen_[address.uid] = restarts_of(*pod);
  co_return Result<>();
}

Task<Result<>> Keeper::thaw(PodAddress address) {
  PodStates* states = context_.pods.states();
  if (states == nullptr) co_return cannot_keep_state();
  const Subscription alone = co_await locks_.hold(address.uid);
  frozen_.erase(address.uid);
  co_return co_await with_timeout(context_.executor, kFreezeTime, "thaw the pod",
                                  states->thaw(address));
}

Task<Result<>> Keeper::save(ObjectPtr pod, PodAddress address, std::string id, Keep kept,
                            bool keep_running) {
  PodStates* states = context_.pods.states();
  if (states == nullptr) co_return cannot_keep_state();
  const Subscription alone = co_await locks_.hold(address.uid);
  SaveOrder order{std::move(pod), std::move(address), std::move(id), level_of(kept), keep_running};
  CO_TRY(co_await with_timeout(context_.executor, kSaveTime, "save the pod",
                               states->save(std::move(order))));
  co_return Result<>();
}

Task<Result<>> Keeper::check(std::string id) {
  PodStates* states = context_.pods.states();
  if (states == nullptr) co_return cannot_keep_state();
  const Result<SavedState> found = co_await with_timeout(
      context_.executor, kSaveTime, "read the checkpoint", states->describe(std::move(id)));
  if (found) co_return Result<>();
  // To a client, kNotFound would say that the sandbox has gone.
  if (found.failed_with(Code::kNotFound)) co_return Error{Code::kInternal, found.error().message};
  co_return found.error();
}

}  // namespace sandbar

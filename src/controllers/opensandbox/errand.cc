#include "controllers/opensandbox/errand.h"

namespace sandbar::opensandbox {
namespace {

using State = TaskRecord::State;

constexpr Duration kFirstPoll = 25ms;
constexpr Duration kSlowestPoll = 2s;
// An executor that is silent for less may only be starting.
constexpr Duration kSilenceToReport = 5s;

// Pauses that double.
class Pace {
 public:
  Duration next() { return std::exchange(pause_, std::min(2 * pause_, kSlowestPoll)); }

 private:
  Duration pause_ = kFirstPoll;
};

}  // namespace

Errand::Errand(const Context& context, Books& books, const Object& batch, size_t index,
               ObjectPtr pod, TaskRecord record)
    : context_(context),
      books_(books),
      batch_(batch.key()),
      batch_uid_(batch.uid()),
      name_(indexed_name(batch, index)),
      index_(index),
      pod_(std::move(pod)),
      record_(std::move(record)),
      accepted_(record_.state != State::kPending) {}

void Errand::follow(bool just_placed) { work_.spawn(run_follow(just_placed)); }

void Errand::clear() {
  if (std::exchange(clearing_, true)) return;
  work_.cancel();
  work_.spawn(run_clear());
}

Task<> Errand::run_follow(bool just_placed) {
  Pace pace;
  std::string revision;
  Time last_heard = context_.executor.now();
  for (bool sends = just_placed; !record_.ended();) {
    const Time asked = context_.executor.now();
    const bool sent = std::exchange(sends, false);
    Task<Result<TaskList>> call = sent ? send() : get_tasks(context_, pod(), revision);
    const Result<TaskList> list = co_await call;
    revision = list ? list->revision : "";
    const bool was_pending = record_.state == State::kPending;
    if (list) last_heard = context_.executor.now();

    if (list.failed_with(Code::kInvalid)) {
      note_failure("Refused", list.error().message);
    } else if (list.failed_with(Code::kConflict)) {
      // By a leader that did not live to record it.
      note_failure("Stopped", "its batch gave up its pod");
    } else if (!list) {
      TaskRecord silent = record_;
      silent.state = accepted_ ? State::kUnknown : State::kPending;
      silent.reason = "Unreachable";
      silent.message = list.error().message;
      if (context_.executor.now() - last_heard >= kSilenceToReport) note(std::move(silent));
    } else if (const JsonView task = own_task(*list); task.present()) {
      accepted_ = true;
      note(as_reported(record_, task));
    } else if (const Result<bool> unsent = co_await never_ran(); unsent && !*unsent) {
      note_failure("TaskLost", "its executor no longer knows it, and it may have run");
    } else {
      sends = unsent.has_value();
      revision.clear();
      if (sends && !sent) continue;
    }
    // An executor that answers at once and says nothing new cannot keep us busy.
    const bool waited = context_.executor.now() - asked >= kSlowestPoll;
    const bool moved_on = was_pending && record_.state != State::kPending;
    if (revision.empty() || !(waited || moved_on || sent)) {
      sends = false;
      co_await sleep_for(context_.executor, pace.next());
    }
  }
}

Task<Result<TaskList>> Errand::send() {
  const BatchViewPtr view = books_.batch(batch_);
  if (!view || view->object->uid() != batch_uid_) co_return fail(Code::kNotFound, "it has gone");
  CO_TRY_ASSIGN(Json task, task_of(*view->object, index_));
  JsonArray tasks;
  tasks.push_back(std::move(task));
  co_return co_await set_tasks(context_, pod(), std::move(tasks));
}

Task<Result<bool>> Errand::never_ran() {
  if (accepted_) co_return false;
  Store& store = context_.caches.store();
  CO_TRY_ASSIGN(const ObjectPtr host, co_await store.get(kinds::pod(), pod_->key()));
  CO_TRY_ASSIGN(const ObjectPtr batch, co_await store.get(batch_kind(), batch_));
  const std::vector<std::string> members = members_of(*batch);
  if (batch->uid() != batch_uid_ || host->uid() != record_.pod_uid ||
      std::ranges::count(members, host->name()) == 0) {
    co_return fail(Code::kConflict, "the batch no longer has its pod");
  }
  // An executor may forget its tasks when it restarts.
  co_return task_record_of(*batch, index_).state ==
      State::kPending&& PodFacts(*host).executor_restarts == record_.restarts;
}

Task<> Errand::run_clear() {
  const Time deadline = context_.executor.now() + kStopTime;
  bool stopped = false;
  for (Pace pace;; co_await sleep_for(context_.executor, pace.next() / 4)) {
    Result<TaskList> list = co_await get_tasks(context_, pod(), "");
    if (list.failed_with(Code::kRefused) && !accepted_) break;
    if (list && own_task(*list).present()) {
      accepted_ = true;
      const JsonView task = own_task(*list);
      if (!std::exchange(stopped, true) && !record_.ended()) note(as_reported(record_, task));
      JsonArray others;
      for (const Json& other : list->tasks) {
        if (&other == &task.json() || JsonView(other)["deletionTimestamp"].present()) continue;
        others.push_back(other);
      }
      list = co_await set_tasks(context_, pod(), std::move(others));
    }
    if (list && !own_task(*list).present()) break;
    if (context_.executor.now() < deadline) continue;
    const std::string why = list ? "its task does not stop" : list.error().message;
    if (co_await delete_pod(why)) break;
  }
  if (!record_.ended()) note_failure("Stopped", "its batch gave up its pod");
  cleared_ = true;
  books_.wake_batch_soon(batch_);
}

Task<Result<>> Errand::delete_pod(std::string why) {
  const ObjectPtr host = pod();
  const auto batch = co_await context_.caches.store().get(batch_kind(), batch_);
  if (batch.failed_with(Code::kNotFound)) co_return Result<>();
  CO_TRY(batch);
  const BatchView view(*batch, nullptr);
  const bool pooled = view.lists(host->name()) && view.allocation.keeps(host->name());
  if ((*batch)->uid() != batch_uid_ || !(pooled || host->controlled_by(**batch))) {
    co_return Result<>();
  }
  context_.events.record(**batch, Events::Type::kWarning, "TaskNotStopped",
                         fmt::format("deleting pod {}: {}", host->name(), why));
  co_return co_await (pooled ? books_.pool_pods : books_.batch_pods).remove(host);
}

void Errand::note(TaskRecord record) {
  if (record == record_) return;
  record_ = std::move(record);
  books_.wake_batch_soon(batch_);
}

void Errand::note_failure(std::string reason, std::string message) {
  note(failed(record_, std::move(reason), std::move(message)));
}

ObjectPtr Errand::pod() {
  if (ObjectPtr latest = books_.pod(pod_->key()); latest && latest->uid() == pod_->uid()) {
    pod_ = std::move(latest);
  }
  return pod_;
}

JsonView Errand::own_task(const TaskList& list) const { return find_task(list, name_, batch_uid_); }

}  // namespace sandbar::opensandbox

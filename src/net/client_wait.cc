#include "net/client_wait.h"

namespace sandbar::net {

bool WaitingRoom::dismiss_one() {
  if (waits_.empty() || executor_.now() - waits_.front()->since_ < limits_.grace_time) return false;
  waits_.front()->dismiss();
  return true;
}

Task<Result<>> ClientWait::run(std::string_view attempt, std::optional<Duration> limit,
                               Task<Result<>> task) {
  if (task.await_ready()) co_return task.await_resume();
  co_return co_await wait_in_room(attempt, limit, std::move(task));
}

Task<Result<>> ClientWait::wait_in_room(std::string_view attempt, std::optional<Duration> limit,
                                        Task<Result<>> begun) {
  WaitingRoom& room = guest_.room;
  Subscription timer;
  TaskGroup group;
  group.spawn(fill_slot(outcome_, leave_after(std::move(begun))));
  if (guest_.dismissed) {
    dismiss();
  } else {
    since_ = room.executor_.now();
    among_waits_ = room.waits_.insert(room.waits_.end(), this);
    hold(std::exchange(bytes_, 0));
    if (limit) {
      timer = room.executor_.call_after(
          *limit, [this, attempt, span = *limit] { end(timed_out(attempt, span)); });
    }
  }
  co_return co_await outcome_.take();
}

// At once, and not when run() wakes: a client that has just been heard must not be dismissed.
Task<Result<>> ClientWait::leave_after(Task<Result<>> begun) {
  struct Rest : std::suspend_always {
    void await_suspend(std::coroutine_handle<> waiter) const { task->await_suspend(waiter); }
    Task<Result<>>* task;
  };
  Rest rest{{}, &begun};
  co_await rest;
  leave();
  co_return begun.await_resume();
}

void ClientWait::hold(size_t bytes) {
  const size_t before = std::exchange(bytes_, bytes);
  if (!among_waits_ || bytes == before) return;
  WaitingRoom& room = guest_.room;
  if (!among_holders_) among_holders_ = room.holders_.insert(room.holders_.end(), this);
  room.held_bytes_ = room.held_bytes_ - before + bytes;
  while (room.held_bytes_ > room.limits_.held_bytes && room.holders_.size() > 1) {
    room.holders_.front()->end(fail(
        Code::kExhausted, "the server is at its limit of {} bytes held for clients that are slow",
        room.limits_.held_bytes));
  }
}

void ClientWait::end(Result<> outcome) {
  leave();
  outcome_.set(std::move(outcome));
}

void ClientWait::dismiss() {
  guest_.dismissed = true;
  end(fail(Code::kExhausted, "the server is at its limit of {} connections, and this one is slow",
           guest_.room.limits_.connections));
}

void ClientWait::leave() {
  WaitingRoom& room = guest_.room;
  if (const Place place = std::exchange(among_waits_, std::nullopt)) room.waits_.erase(*place);
  if (const Place place = std::exchange(among_holders_, std::nullopt)) {
    room.holders_.erase(*place);
    room.held_bytes_ -= bytes_;
  }
}

}  // namespace sandbar::net

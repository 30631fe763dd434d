#pragma once

#include <coroutine>
#include <memory>
#include <optional>
#include <string>
#include <type_traits>
#include <vector>

#include "base/error.h"
#include "base/executor.h"
#include "base/task.h"

// Ways for a Task to wait. All are for the executor's thread alone.
namespace sandbar {

// Wakes the tasks that wait on it, on a later turn of the executor. A notification with no waiter
// is not kept, so wait in a loop: `while (!ready) co_await signal.wait();`. It may be destroyed
// before its waiters, which then sleep until they are cancelled.
class Signal {
 public:
  class [[nodiscard]] Wait : public std::suspend_always {
   public:
    explicit Wait(Signal& signal) : signal_(&signal) {}
    void await_suspend(std::coroutine_handle<> waiter);

   private:
    Signal* signal_;
    std::shared_ptr<std::coroutine_handle<>> waiter_;  // Expires when the task is cancelled.
  };

  explicit Signal(Executor& executor) : executor_(&executor) {}

  Wait wait() { return Wait(*this); }
  void notify();

 private:
  Executor* executor_;
  std::vector<std::weak_ptr<std::coroutine_handle<>>> waiters_;
};

// A value that arrives later, for one reader. The first one set is kept.
template <class T>
class Slot {
 public:
  explicit Slot(Executor& executor) : arrived_(executor) {}

  void set(T value) {
    if (value_ || exception_) return;
    value_.emplace(std::move(value));
    arrived_.notify();
  }
  // The reader gets it thrown.
  void set_exception(const std::exception_ptr& exception) {
    if (value_ || exception_) return;
    exception_ = exception;
    arrived_.notify();
  }
  Task<T> take() {
    while (!value_) {
      if (exception_) std::rethrow_exception(exception_);
      co_await arrived_.wait();
    }
    co_return std::move(*value_);
  }

 private:
  std::optional<T> value_;
  std::exception_ptr exception_;
  Signal arrived_;
};

Task<> sleep_for(Executor& executor, Duration delay);
// Lets all that is already posted run first.
Task<> next_turn(Executor& executor);

// Runs `work` on a thread that may block, and gives its result. Cancelling the task does not stop
// the work, so `work` must own all that it uses. The thread lets go of that before the task
// resumes.
template <class Work, class T = std::invoke_result_t<Work>>
Task<T> offload(Executor& executor, Work work) {
  auto slot = std::make_shared<Slot<T>>(executor);
  executor.run_blocking([&executor, slot, job = std::make_shared<Work>(std::move(work))]() mutable {
    try {
      auto result = std::make_shared<T>((*job)());
      job.reset();
      executor.post([slot, result = std::move(result)] { slot->set(std::move(*result)); });
    } catch (...) {
      job.reset();
      executor.post([slot, thrown = std::current_exception()] { slot->set_exception(thrown); });
    }
  });
  co_return co_await slot->take();
}

template <class T>
Task<> fill_slot(Slot<T>& slot, Task<T> task) {
  try {
    slot.set(co_await task);
  } catch (...) {
    slot.set_exception(std::current_exception());
  }
}

// The result of whichever ends first. The other is cancelled.
template <class T>
Task<T> first_of(Executor& executor, Task<T> one, Task<T> other) {
  Slot<T> winner(executor);
  TaskGroup both;
  both.spawn(fill_slot(winner, std::move(one)));
  both.spawn(fill_slot(winner, std::move(other)));
  co_return co_await winner.take();
}

Error timed_out(std::string_view attempt, Duration limit);

// Cancels `task` after `limit`, and fails with kTimeout and "<attempt>: no answer within 5 s".
template <class T>
Task<Result<T>> with_timeout(Executor& executor, Duration limit, std::string attempt,
                             Task<Result<T>> task) {
  Slot<Result<T>> outcome(executor);
  const Subscription timer =
      executor.call_after(limit, [&] { outcome.set(timed_out(attempt, limit)); });
  TaskGroup group;
  group.spawn(fill_slot(outcome, std::move(task)));
  co_return co_await outcome.take();
}

}  // namespace sandbar

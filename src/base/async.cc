#include "base/async.h"

namespace sandbar {

void Signal::Wait::await_suspend(std::coroutine_handle<> waiter) {
  waiter_ = std::make_shared<std::coroutine_handle<>>(waiter);
  auto& waiters = signal_->waiters_;
  // Drop cancelled waiters before growing, so that a signal that never fires stays small.
  if (waiters.size() == waiters.capacity()) {
    std::erase_if(waiters, [](const auto& other) { return other.expired(); });
  }
  waiters.push_back(waiter_);
}

void Signal::notify() {
  if (waiters_.empty()) return;
  executor_->post([waiters = std::exchange(waiters_, {})] {
    for (const auto& waiter : waiters) {
      if (const auto handle = waiter.lock()) handle->resume();
    }
  });
}

Task<> sleep_for(Executor& executor, Duration delay) {
  Signal elapsed(executor);
  const Subscription timer = executor.call_after(delay, [&elapsed] { elapsed.notify(); });
  co_await elapsed.wait();
}

Task<> next_turn(Executor& executor) {
  struct Requeue : Signal::Wait {
    explicit Requeue(Signal& turn) : Wait(turn), signal(&turn) {}
    void await_suspend(std::coroutine_handle<> waiter) {
      Wait::await_suspend(waiter);
      signal->notify();
    }
    Signal* signal;
  };
  Signal turn(executor);
  co_await Requeue(turn);
}

Error timed_out(std::string_view attempt, Duration limit) {
  return fail(Code::kTimeout, "{}: no answer within {:.3g} s", attempt,
              std::chrono::duration<double>(limit).count());
}

}  // namespace sandbar

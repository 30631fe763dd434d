#include "agent/waits.h"

namespace sandbar::agent {
namespace {

Task<bool> with_a_value(Task<> task) {
  co_await task;
  co_return true;
}

}  // namespace

Task<> either(Executor& executor, Task<> one, Task<> other) {
  co_await first_of(executor, with_a_value(std::move(one)), with_a_value(std::move(other)));
}

Task<> notified(Signal& signal) { co_await signal.wait(); }

Task<> Pacer::breathe() {
  if (std::chrono::steady_clock::now() - last_turn_ < 1ms) co_return;
  co_await next_turn(executor_);
  last_turn_ = std::chrono::steady_clock::now();
}

}  // namespace sandbar::agent

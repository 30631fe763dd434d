#pragma once

#include <chrono>

#include "base/async.h"

namespace sandbar::agent {

// Ends when either does, and cancels the other.
Task<> either(Executor& executor, Task<> one, Task<> other);

Task<> notified(Signal& signal);

// Lets long work share the only thread: await breathe() between its steps.
class Pacer {
 public:
  explicit Pacer(Executor& executor) : executor_(executor) {}

  // Gives the loop a turn if the work has held it for a while.
  Task<> breathe();

 private:
  Executor& executor_;
  std::chrono::steady_clock::time_point last_turn_ = std::chrono::steady_clock::now();
};

}  // namespace sandbar::agent

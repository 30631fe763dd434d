#pragma once

#include "agent/state/held_clock.h"
#include "agent/state/standstill.h"
#include "base/async.h"
#include "base/file.h"

namespace sandbar::agent {

// Keeps the sandbox frozen for as long as anybody wants it so.
class Freezer {
 public:
  explicit Freezer(Executor& executor)
      : clock_(executor), standstill_(executor), changed_(executor) {}

  // Ends once it is frozen. It stays so while the result lasts.
  Task<Result<Subscription>> hold();
  // Ends once nobody holds it and it runs.
  Task<Result<>> until_running();
  // Ends once it runs, or is held again.
  Task<> until_settled();

  [[nodiscard]] bool running() const { return !active_; }
  [[nodiscard]] const Standstill& standstill() const { return standstill_; }
  // Its timers wait while the sandbox is frozen.
  Executor& clock() { return clock_; }

 private:
  Task<> run();

  HeldClock clock_;
  Standstill standstill_;
  size_t holders_ = 0;
  bool active_ = false;             // From the first signal to the last.
  std::optional<Result<>> frozen_;  // Nothing while it is being frozen or thawed.
  Signal changed_;
  TaskGroup tasks_;
};

// For another process of the pod: whether its agent has frozen it.
bool pod_is_frozen();

}  // namespace sandbar::agent

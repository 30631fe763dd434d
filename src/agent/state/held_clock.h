#pragma once

#include <list>
#include <optional>

#include "base/executor.h"

namespace sandbar::agent {

// An executor whose timers stand still while it is held, so that a command's timeout counts only
// the time in which the command could run. It must outlive its timers.
class HeldClock final : public Executor {
 public:
  explicit HeldClock(Executor& inner) : inner_(inner) {}

  void hold();
  void release();

  [[nodiscard]] Time now() const override { return inner_.now(); }
  void post(Callback callback) override { inner_.post(std::move(callback)); }
  Subscription call_after(Duration delay, Callback callback) override;
  void run_blocking(Callback work) override { inner_.run_blocking(std::move(work)); }
  std::string random_bytes(size_t count) override { return inner_.random_bytes(count); }

 private:
  struct Timer {
    Time due;
    Callback callback;  // Empty once it has run.
    Subscription armed;
  };

  void arm(Timer& timer, Duration delay);

  Executor& inner_;
  std::optional<Time> held_since_;
  std::list<Timer> timers_;  // Oldest first, so that those due together keep their order.
};

}  // namespace sandbar::agent

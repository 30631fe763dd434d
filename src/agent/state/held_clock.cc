#include "agent/state/held_clock.h"

namespace sandbar::agent {

void HeldClock::hold() {
  if (held_since_) return;
  held_since_ = now();
  for (Timer& timer : timers_) timer.armed = {};
}

void HeldClock::release() {
  if (!held_since_) return;
  const Time since = *held_since_;
  held_since_.reset();
  for (Timer& timer : timers_) {
    if (timer.callback) arm(timer, timer.due - since);
  }
}

Subscription HeldClock::call_after(Duration delay, Callback callback) {
  const auto timer =
      timers_.insert(timers_.end(), {held_since_.value_or(now()) + delay, std::move(callback)});
  if (!held_since_) arm(*timer, delay);
  return Subscription([this, timer] { timers_.erase(timer); });
}

void HeldClock::arm(Timer& timer, Duration delay) {
  timer.due = now() + delay;
  timer.armed = inner_.call_after(delay, [&timer] { std::exchange(timer.callback, {})(); });
}

}  // namespace sandbar::agent

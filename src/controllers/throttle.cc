#include "controllers/throttle.h"

#include <algorithm>

namespace sandbar {

Ration::Ration(size_t per_second, size_t burst)
    : interval_(Duration(1s) / static_cast<int64_t>(per_second)),
      credit_(interval_ * (static_cast<int64_t>(burst) - 1)) {}

std::optional<Duration> Ration::book(Time now, Duration patience) {
  // The clock may step either way.
  debt_ -= std::clamp(now - std::exchange(last_, now), Duration(0), debt_);
  const Duration wait = std::max(debt_ - credit_, Duration(0));
  if (wait > patience) return std::nullopt;
  debt_ += interval_;
  return wait;
}

Task<Subscription> Gate::enter() {
  if (inside_ >= width_ || !waiting_.empty()) {
    const auto turn = waiting_.emplace(waiting_.end(), executor_);
    const Subscription leave([this, turn] {
      waiting_.erase(turn);
      call_next();
    });
    while (inside_ >= width_ || turn != waiting_.begin()) co_await turn->wait();
  }
  ++inside_;
  co_return Subscription([this] {
    --inside_;
    call_next();
  });
}

void Gate::call_next() {
  if (!waiting_.empty()) waiting_.front().notify();
}

}  // namespace sandbar

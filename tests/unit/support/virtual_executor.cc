#include "support/virtual_executor.h"

namespace sandbar {

Subscription VirtualExecutor::call_after(Duration delay, Callback callback) {
  const std::pair id(now_ + std::max(delay, Duration::zero()), next_timer_++);
  timers_.emplace(id, std::move(callback));
  return Subscription([this, id] { timers_.erase(id); });
}

std::string VirtualExecutor::random_bytes(size_t count) {
  std::string bytes(count, '\0');
  for (char& byte : bytes) byte = static_cast<char>(random_());
  return bytes;
}

void VirtualExecutor::run_for(Duration span) {
  const Time limit = now_ + span;
  while (step(limit)) {
  }
  now_ = limit;
}

bool VirtualExecutor::step(Time limit) {
  if (!posted_.empty()) {
    const Callback callback = std::move(posted_.front());
    posted_.pop_front();
    callback();
    return true;
  }
  if (timers_.empty() || timers_.begin()->first.first > limit) return false;
  const auto timer = timers_.extract(timers_.begin());
  now_ = timer.key().first;
  timer.mapped()();
  return true;
}

}  // namespace sandbar

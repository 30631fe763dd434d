#include "controllers/rush.h"

#include "controllers/context.h"

namespace sandbar {

Subscription Rush::join() {
  lull_ = {};
  if (++claims_ >= kLeastClaims && stage_ == Stage::kCalm) {
    stage_ = Stage::kHolding;
    limit_ = executor_.call_after(kLongestHold, [this] { release(Stage::kOutlasted); });
  }
  return Subscription([this] { leave(); });
}

void Rush::leave() {
  if (--claims_ > 0 || stage_ == Stage::kCalm) return;
  lull_ = executor_.call_after(kAfterTheAnswer, [this] {
    limit_ = {};
    release(Stage::kCalm);
  });
}

void Rush::release(Stage next) {
  stage_ = next;
  for (const auto& [queue, key] : std::exchange(held_, {})) queue->add(key);
}

void Rush::add_after(WorkQueue& queue, const Key& key, Duration delay) {
  if (stage_ == Stage::kHolding) {
    held_.emplace_back(&queue, key);
  } else {
    queue.add_at(key, executor_.now() + delay);
  }
}

}  // namespace sandbar

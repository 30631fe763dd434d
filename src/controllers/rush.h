#pragma once

#include <utility>
#include <vector>

#include "store/work_queue.h"

namespace sandbar {

// Many claims that are being answered at once. The store is then what they all wait for, so the
// writes that only follow from a claim are held back until the last has its answer.
class Rush {
 public:
  static constexpr size_t kLeastClaims = 8;
  // Claims that keep coming must not starve the pools that serve them.
  static constexpr Duration kLongestHold = 2s;

  explicit Rush(Executor& executor) : executor_(executor) {}

  // A claim is being answered for as long as the result lives.
  Subscription join();
  // Adds `key` after `delay`, or during a rush at its end. `queue` must last as long as any claim.
  void add_after(WorkQueue& queue, const Key& key, Duration delay);

 private:
  enum class Stage : uint8_t { kCalm, kHolding, kOutlasted };

  void leave();
  void release(Stage next);

  Executor& executor_;
  Stage stage_ = Stage::kCalm;
  size_t claims_ = 0;
  std::vector<std::pair<WorkQueue*, Key>> held_;
  Subscription limit_;
  Subscription lull_;
};

}  // namespace sandbar

#pragma once

#include <list>

#include "base/async.h"
#include "store/kube/client.h"

namespace sandbar::kube {

// Decides when a request may go: a token bucket, and a limit on requests under way. Background
// requests leave a quarter of the bucket and half of the places to normal ones, and while both
// kinds wait they get one turn in eight. Urgent ones are neither held up nor counted.
class Throttle {
 public:
  static constexpr size_t kMostUnderWay = 64;
  static constexpr size_t kMostWaiting = 8192;  // Of each priority.
  static constexpr Duration kLongestWait = 1min;

  Throttle(Executor& executor, double qps, int burst);

  // The request is under way until the result is destroyed. Fails with kExhausted.
  Task<Result<Subscription>> admit(Priority priority);

 private:
  struct Lane {
    std::list<Slot<Result<Subscription>>*> waiting;
    size_t under_way = 0;
  };

  void refill();
  // How many tokens must be there for the lane's next to go. Nothing if it has no place.
  [[nodiscard]] std::optional<double> price(const Lane& lane) const;
  Subscription take(Lane& lane);
  void dispatch();

  Executor& executor_;
  double qps_;
  double burst_;
  double tokens_;
  Time filled_;
  int passed_over_ = 0;  // Turns that the background has yielded in a row.
  Lane normal_;
  Lane background_;
  Subscription timer_;
};

}  // namespace sandbar::kube

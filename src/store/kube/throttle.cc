#include "store/kube/throttle.h"

#include <cmath>

namespace sandbar::kube {
namespace {

constexpr int kMostTurnsYielded = 7;

}  // namespace

Throttle::Throttle(Executor& executor, double qps, int burst)
    : executor_(executor),
      qps_(qps),
      burst_(std::max(1.0, burst > 0 ? burst : qps)),
      tokens_(burst_),
      filled_(executor.now()) {}

void Throttle::refill() {
  const Time now = executor_.now();
  const std::chrono::duration<double> passed = now - std::exchange(filled_, now);
  tokens_ = qps_ > 0 ? std::min(burst_, tokens_ + std::max(0.0, passed.count()) * qps_) : burst_;
}

std::optional<double> Throttle::price(const Lane& lane) const {
  if (normal_.under_way + background_.under_way >= kMostUnderWay) return std::nullopt;
  if (&lane == &normal_) return 1;
  if (lane.under_way >= kMostUnderWay / 2) return std::nullopt;
  return passed_over_ >= kMostTurnsYielded ? 1 : 1 + std::floor(burst_ / 4);
}

Subscription Throttle::take(Lane& lane) {
  if (qps_ > 0) tokens_ -= 1;
  ++lane.under_way;
  passed_over_ = &lane == &background_ || background_.waiting.empty()
                     ? 0
                     : std::min(passed_over_ + 1, kMostTurnsYielded);
  return Subscription([this, &lane] {
    --lane.under_way;
    // Later, since those who wait may be on their way out too.
    if (normal_.waiting.empty() && background_.waiting.empty()) return;
    timer_ = executor_.call_after(0s, [this] { dispatch(); });
  });
}

void Throttle::dispatch() {
  refill();
  while (true) {
    const bool background_may = !background_.waiting.empty() && price(background_);
    const bool its_turn = normal_.waiting.empty() || passed_over_ >= kMostTurnsYielded;
    Lane& lane = background_may && its_turn ? background_ : normal_;
    const std::optional<double> needed = price(lane);
    if (lane.waiting.empty() || !needed) return;
    if (tokens_ < *needed) {
      const std::chrono::duration<double> delay(std::min((*needed - tokens_) / qps_, 3600.0));
      timer_ = executor_.call_after(std::chrono::ceil<Duration>(delay), [this] { dispatch(); });
      return;
    }
    auto* next = lane.waiting.front();
    lane.waiting.pop_front();
    next->set(take(lane));
  }
}

Task<Result<Subscription>> Throttle::admit(Priority priority) {
  if (priority == Priority::kUrgent) co_return Subscription();
  Lane& lane = priority == Priority::kNormal ? normal_ : background_;
  if (lane.waiting.size() >= kMostWaiting) {
    co_return fail(Code::kExhausted, "{} requests already wait for the client's rate limit",
                   kMostWaiting);
  }
  Slot<Result<Subscription>> turn(executor_);
  lane.waiting.push_back(&turn);
  bool served = false;
  const Subscription listed([&] {
    if (!served) lane.waiting.remove(&turn);
  });
  dispatch();
  Subscription patience;
  if (!lane.waiting.empty()) {
    patience = executor_.call_after(kLongestWait, [&] {
      lane.waiting.remove(&turn);
      turn.set(fail(Code::kExhausted,
                    "waited a minute for the client's rate limit; see --kube-client-qps"));
    });
  }
  Result<Subscription> outcome = co_await turn.take();
  served = true;
  co_return outcome;
}

}  // namespace sandbar::kube

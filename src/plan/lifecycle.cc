#include "plan/lifecycle.h"

#include <algorithm>

namespace sandbar::plan {
namespace {

LifePlan plan_durable_life(const Life& life, Time now) {
  const Phase phase = life.pod.value_or(Phase::kPending);
  if (life.has_expired(now)) {
    return {life.retained ? Step::kNone : Step::kRemove, phase, life.pod.has_value()};
  }
  if (life.pod) return {Step::kNone, phase, life.suspended || life.evicted};
  if (life.suspended) return {Step::kNone, phase};
  return {life.name_taken ? Step::kAwaitName : Step::kCreatePod, phase};
}

}  // namespace

LifePlan plan_life(const Life& life, Time now) {
  if (life.durable) return plan_durable_life(life, now);
  if (life.has_expired(now)) return {Step::kRemove, life.phase};
  if (life.phase == Phase::kSucceeded || life.phase == Phase::kFailed) {
    return {Step::kNone, life.phase};
  }
  if (life.pod) return {Step::kNone, std::max(life.phase, *life.pod)};
  if (life.phase == Phase::kRunning) return {Step::kReportLoss, Phase::kFailed};
  return {life.name_taken ? Step::kAwaitName : Step::kCreatePod, Phase::kPending};
}

}  // namespace sandbar::plan

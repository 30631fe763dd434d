#include "plan/lifecycle.h"

#include <algorithm>

namespace sandbar::plan {

LifePlan plan_life(const Life& life, Time now) {
  if (life.deadline && *life.deadline <= now) return {Step::kRemove, life.phase};
  if (life.phase == Phase::kSucceeded || life.phase == Phase::kFailed) {
    return {Step::kNone, life.phase};
  }
  if (life.pod) return {Step::kNone, std::max(life.phase, *life.pod)};
  if (life.phase == Phase::kRunning) return {Step::kReportLoss, Phase::kFailed};
  return {life.name_taken ? Step::kAwaitName : Step::kCreatePod, Phase::kPending};
}

}  // namespace sandbar::plan

#include "plan/pool.h"

#include <algorithm>

namespace sandbar::plan {

PoolActions plan_pool(const PoolState& pool) {
  PoolActions actions;
  int64_t surplus = pool.current.total() + pool.outdated.total() - pool.wanted;
  if (surplus > 0) {
    const auto shed = [&surplus](int64_t present) {
      const int64_t count = std::min(present, surplus);
      surplus -= count;
      return count;
    };
    // Least worth keeping first, but the starting may never be ready, so a rollout's budget holds.
    const int64_t spare = pool.update_budget > 0 ? pool.current.ready + pool.outdated.ready -
                                                       (pool.wanted - pool.update_budget)
                                                 : pool.outdated.ready;
    actions.remove_outdated.starting = shed(pool.outdated.starting);
    actions.remove_outdated.ready = shed(std::clamp<int64_t>(spare, 0, pool.outdated.ready));
    actions.remove_current.starting = shed(pool.current.starting);
    actions.remove_outdated.ready += shed(pool.outdated.ready - actions.remove_outdated.ready);
    actions.remove_current.ready = shed(pool.current.ready);
    return actions;
  }

  const int64_t missing = -surplus;
  const int64_t starting = pool.current.starting + pool.outdated.starting;
  actions.create = std::clamp<int64_t>(pool.start_budget - starting, 0, missing);
  if (pool.update_budget > 0) {
    // These serve nobody, and may never start if their template was broken.
    actions.remove_outdated.starting = pool.outdated.starting;
    actions.remove_outdated.ready =
        std::clamp<int64_t>(pool.update_budget - starting - missing, 0, pool.outdated.ready);
  }
  return actions;
}

int64_t wanted_idle(const Bounds& bounds, const Load& load) {
  int64_t buffer = load.idle + load.owed - load.demand;
  if (buffer < bounds.buffer_min || buffer > bounds.buffer_max) {
    buffer = (bounds.buffer_min + bounds.buffer_max) / 2;
  }
  const int64_t total =
      std::min(std::max(load.in_use + load.demand + buffer, bounds.pool_min), bounds.pool_max);
  return std::max<int64_t>(total - load.in_use, 0);
}

}  // namespace sandbar::plan

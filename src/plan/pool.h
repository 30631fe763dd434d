#pragma once

#include <cstdint>
#include <limits>

namespace sandbar::plan {

struct Tally {
  int64_t ready = 0;
  int64_t starting = 0;

  [[nodiscard]] int64_t total() const { return ready + starting; }
  bool operator==(const Tally&) const = default;
};

// A pool's unclaimed members, as counts: planning costs the same for any size.
struct PoolState {
  int64_t wanted = 0;
  Tally current;
  Tally outdated;  // Made from an earlier template.
  // How many may be starting at once.
  int64_t start_budget = std::numeric_limits<int64_t>::max();
  // How many may be unready for the sake of replacing outdated ones. 0 replaces none.
  int64_t update_budget = 0;
};

struct PoolActions {
  int64_t create = 0;
  Tally remove_current;
  Tally remove_outdated;

  bool operator==(const PoolActions&) const = default;
};

// The next step toward `wanted` current members. The pool never grows past `wanted`.
PoolActions plan_pool(const PoolState& pool);

// A pool that keeps a buffer of idle members beyond those that are asked for.
struct Bounds {
  int64_t buffer_min = 0;
  int64_t buffer_max = 0;
  int64_t pool_min = 0;
  int64_t pool_max = 0;
};

struct Load {
  int64_t in_use = 0;
  int64_t idle = 0;    // Ready or starting.
  int64_t owed = 0;    // Decided on earlier, and not yet made.
  int64_t demand = 0;  // Asked for, and not yet given.
};

// The `wanted` of such a pool. A buffer within its bounds is left alone, and any other goes to
// their middle. The pool's bounds outrank the buffer's.
int64_t wanted_idle(const Bounds& bounds, const Load& load);

}  // namespace sandbar::plan

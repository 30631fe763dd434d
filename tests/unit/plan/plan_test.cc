#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

#include "plan/lifecycle.h"
#include "plan/pool.h"
#include "plan/shelf.h"

namespace sandbar::plan {
namespace {

TEST(PoolPlan, MovesTowardTheWantedSize) {
  const struct {
    const char* name;
    PoolState pool;
    PoolActions expected;
  } cases[] = {
      {"fills", {.wanted = 3}, {.create = 3}},
      {"rests when full", {.wanted = 2, .current = {1, 1}}, {}},
      {"starts within its budget",
       {.wanted = 9, .current = {1, 2}, .start_budget = 3},
       {.create = 1}},
      {"sheds the unready first", {.wanted = 1, .current = {2, 2}}, {.remove_current = {1, 2}}},
      {"sheds the outdated before those",
       {.wanted = 2, .current = {1, 1}, .outdated = {1, 0}},
       {.remove_outdated = {1, 0}}},
      {"keeps its budget as it shrinks",
       {.wanted = 4, .current = {0, 2}, .outdated = {8, 0}, .update_budget = 1},
       {.remove_current = {0, 1}, .remove_outdated = {5, 0}}},
      {"replaces within its budget",
       {.wanted = 10, .current = {0, 1}, .outdated = {9, 0}, .update_budget = 3},
       {.remove_outdated = {2, 0}}},
      {"refills before it replaces",
       {.wanted = 10, .outdated = {7, 0}, .update_budget = 3},
       {.create = 3}},
      {"drops what a broken template left",
       {.wanted = 2, .outdated = {0, 2}, .update_budget = 1},
       {.remove_outdated = {0, 2}}},
      {"replaces none without a budget", {.wanted = 2, .outdated = {1, 1}}, {}},
  };
  for (const auto& row : cases) EXPECT_EQ(plan_pool(row.pool), row.expected) << row.name;
}

RC_GTEST_PROP(PoolPlan, ConvergesWithinItsBudgets, ()) {
  const auto some = [] { return *rc::gen::inRange<int64_t>(0, 30); };
  PoolState pool{some(), {some(), some()}, {some(), some()}, some() + 1, some() + 1};
  for (int round = 0; round < 400; ++round) {
    const PoolActions actions = plan_pool(pool);
    const int64_t ready_before = pool.current.ready + pool.outdated.ready;
    pool.current.ready -= actions.remove_current.ready;
    pool.current.starting += actions.create - actions.remove_current.starting;
    pool.outdated.ready -= actions.remove_outdated.ready;
    pool.outdated.starting -= actions.remove_outdated.starting;

    RC_ASSERT(std::min({pool.current.ready, pool.current.starting, pool.outdated.ready,
                        pool.outdated.starting}) >= 0);
    RC_ASSERT(pool.current.total() + pool.outdated.total() <= pool.wanted);
    RC_ASSERT(actions.create == 0 || pool.current.starting <= pool.start_budget);
    RC_ASSERT(pool.current.ready + pool.outdated.ready >=
              std::min(ready_before, pool.wanted - pool.update_budget));
    if (pool.current.starting > 0) {
      --pool.current.starting;
      ++pool.current.ready;
    }
  }
  RC_ASSERT(pool.current.ready == pool.wanted);
  RC_ASSERT(plan_pool(pool) == PoolActions());
}

TEST(LifePlan, FollowsThePodAndNeverHidesItsLoss) {
  using enum Phase;
  const Time now(100s);
  const struct {
    const char* name;
    Life life;
    LifePlan expected;
  } cases[] = {
      {"starts", {}, {Step::kCreatePod, kPending}},
      {"waits for its name", {.name_taken = true}, {Step::kAwaitName, kPending}},
      {"runs", {.pod = kRunning, .deadline = now + 1us}, {Step::kNone, kRunning}},
      {"never goes back", {.phase = kRunning, .pod = kPending}, {Step::kNone, kRunning}},
      {"ends", {.phase = kRunning, .pod = kSucceeded}, {Step::kNone, kSucceeded}},
      {"loses its pod", {.phase = kRunning}, {Step::kReportLoss, kFailed}},
      {"stays ended", {.phase = kSucceeded}, {Step::kNone, kSucceeded}},
      {"expires though ended", {.phase = kFailed, .deadline = now}, {Step::kRemove, kFailed}},
  };
  for (const auto& row : cases) EXPECT_EQ(plan_life(row.life, now), row.expected) << row.name;
}

TEST(Shelf, HoldsEachNameOnceInBothOrders) {
  Shelf shelf;
  EXPECT_EQ(shelf.at(End::kOldest), std::nullopt);
  for (const char* name : {"c", "a", "b", "d", "c"}) shelf.add(name);
  shelf.remove("a");
  shelf.remove("absent");
  EXPECT_EQ(shelf.size(), 3U);
  EXPECT_EQ(shelf.at(End::kOldest), "c");
  EXPECT_EQ(shelf.at(End::kNewest), "d");
}

}  // namespace
}  // namespace sandbar::plan

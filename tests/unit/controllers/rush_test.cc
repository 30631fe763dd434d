#include "controllers/rush.h"

#include "support/helpers.h"
#include "support/virtual_executor.h"

namespace sandbar {
namespace {

class ARush : public testing::Test {
 protected:
  ARush() { queue.start(); }

  Task<Result<>> refill(Key /*pool*/) {
    ++refills;
    co_return Result<>();
  }
  void keep_open(size_t count) {
    while (claims.size() < count) claims.push_back(rush.join());
    claims.resize(count);
  }
  // Asks for a refill, and gives how many have run by then.
  int refills_after(Duration time) {
    rush.add_after(queue, {"default", "pool"}, 20ms);
    executor.run_for(time);
    return refills;
  }

  VirtualExecutor executor;
  int refills = 0;
  WorkQueue queue{executor, "pool", 1, std::bind_front(&ARush::refill, this)};
  Rush rush{executor};
  std::vector<Subscription> claims;
};

TEST_F(ARush, TakesMoreThanAFewClaims) {
  keep_open(Rush::kLeastClaims - 1);
  EXPECT_EQ(refills_after(30ms), 1);
}

TEST_F(ARush, HoldsWorkBackUntilItsLastClaimIsAnswered) {
  keep_open(Rush::kLeastClaims);
  EXPECT_EQ(refills_after(500ms), 0);
  keep_open(0);
  keep_open(1);
  EXPECT_EQ(refills_after(500ms), 0);
  keep_open(0);
  EXPECT_EQ(refills_after(30ms), 1);
}

TEST_F(ARush, ThatGoesOnHoldsNothingBackUntilTheNext) {
  keep_open(Rush::kLeastClaims);
  EXPECT_EQ(refills_after(Rush::kLongestHold + 1ms), 1);
  keep_open(2 * Rush::kLeastClaims);
  EXPECT_EQ(refills_after(30ms), 2);
  keep_open(0);
  executor.run_for(30ms);
  keep_open(Rush::kLeastClaims);
  EXPECT_EQ(refills_after(500ms), 2);
}

}  // namespace
}  // namespace sandbar

#include "base/shares.h"

#include "support/helpers.h"

namespace sandbar {
namespace {

TEST(Shares, AUserGetsNoMoreThanItLeavesFree) {
  Shares shares(100, "things");
  Result<Subscription> first = shares.enter("a", 40);
  const Result<Subscription> more = shares.enter("a", 10);
  EXPECT_TRUE(succeeds(more));
  EXPECT_TRUE(fails(shares.enter("a"), Code::kExhausted, "share of 100 things"));
  EXPECT_TRUE(fails(shares.enter("b", 51), Code::kExhausted, "limit of 100 things"));
  EXPECT_TRUE(succeeds(shares.enter("b", 50)));
  first = Subscription();
  EXPECT_EQ(shares.used(), 10U);
  EXPECT_TRUE(succeeds(shares.enter("a", 40)));
}

TEST(Shares, AUserWithNoNameMayTakeAll) {
  Shares shares(3, "things");
  const Result<Subscription> two = shares.enter("", 2);
  const Result<Subscription> third = shares.enter("");
  EXPECT_TRUE(succeeds(third));
  EXPECT_TRUE(fails(shares.enter(""), Code::kExhausted, "limit of 3 things"));
}

}  // namespace
}  // namespace sandbar

#include "base/async.h"

#include "support/helpers.h"
#include "support/virtual_executor.h"

namespace sandbar {
namespace {

Task<Result<int>> answer_after(Executor& executor, Duration delay, int answer, int& alive) {
  ++alive;
  const Subscription leaving([&alive] { --alive; });
  co_await sleep_for(executor, delay);
  co_return answer;
}

Task<int> one() { co_return 1; }

Task<int> count_to(int total) {
  int sum = 0;
  while (sum < total) sum += co_await one();
  co_return sum;
}

Task<> count_wakes(Signal& signal, int& wakes) {
  for (;;) {
    co_await signal.wait();
    ++wakes;
  }
}

Task<Result<int>> throw_later(Executor& executor) {
  co_await next_turn(executor);
  throw std::runtime_error("planted");
}

TEST(Tasks, ThatNeverSuspendKeepTheStackFlat) {
  VirtualExecutor executor;
  EXPECT_EQ(executor.finish(count_to(300'000)), 300'000);
}

TEST(Tasks, ATimeoutCancelsWhatItGuards) {
  VirtualExecutor executor;
  int alive = 0;
  EXPECT_EQ(
      *executor.finish(with_timeout(executor, 2s, "ask", answer_after(executor, 1s, 7, alive))), 7);
  EXPECT_TRUE(fails(
      executor.finish(with_timeout(executor, 2s, "ask", answer_after(executor, 3s, 7, alive))),
      Code::kTimeout, "ask: no answer within 2 s"));
  EXPECT_EQ(alive, 0);
}

TEST(Tasks, TheFirstOfTwoWins) {
  VirtualExecutor executor;
  int alive = 0;
  EXPECT_EQ(*executor.finish(first_of(executor, answer_after(executor, 2s, 1, alive),
                                      answer_after(executor, 1s, 2, alive))),
            2);
  EXPECT_EQ(alive, 0);
}

TEST(Tasks, AnExceptionReachesWhoeverAwaitsARace) {
  VirtualExecutor executor;
  int alive = 0;
  EXPECT_THROW(
      std::ignore = executor.finish(with_timeout(executor, 1s, "ask", throw_later(executor))),
      std::runtime_error);
  const Time before = executor.now();
  EXPECT_THROW(std::ignore = executor.finish(
                   first_of(executor, throw_later(executor), answer_after(executor, 1s, 1, alive))),
               std::runtime_error);
  EXPECT_EQ(executor.now(), before);
}

TEST(Tasks, OneCancelledAfterItsWakeUpWasPostedStaysCancelled) {
  VirtualExecutor executor;
  Signal signal(executor);
  int wakes = 0;
  TaskGroup group;
  group.spawn(count_wakes(signal, wakes));
  signal.notify();
  executor.run_for(0s);
  signal.notify();
  group.cancel();
  executor.run_for(0s);
  EXPECT_EQ(wakes, 1);
  EXPECT_EQ(group.size(), 0U);
}

TEST(Tasks, OffloadedWorkGivesItsResultOrItsException) {
  VirtualExecutor executor;
  EXPECT_EQ(
      executor.finish(offload(executor, [owned = std::make_unique<int>(5)] { return *owned; })), 5);
  EXPECT_THROW(
      executor.finish(offload(executor, []() -> int { throw std::logic_error("planted"); })),
      std::logic_error);
}

}  // namespace
}  // namespace sandbar

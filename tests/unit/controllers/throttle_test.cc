#include "controllers/throttle.h"

#include "support/helpers.h"
#include "support/virtual_executor.h"

namespace sandbar {
namespace {

TEST(Ration, GivesItsBurstAndThenItsRate) {
  Ration ration(10, 3);
  const Time start(1000s);
  for (int turn = 0; turn < 3; ++turn) EXPECT_EQ(ration.book(start), 0s);
  EXPECT_EQ(ration.book(start), std::nullopt);
  EXPECT_EQ(ration.book(start, 1s), 100ms);
  EXPECT_EQ(ration.book(start + 150ms, 1s), 50ms);
  for (int turn = 0; turn < 3; ++turn) EXPECT_EQ(ration.book(start + 1h), 0s);
  EXPECT_EQ(ration.book(start + 1h), std::nullopt);
}

Task<> stay_a_second(Executor& executor, Gate& gate, char name, std::string& entered) {
  const Subscription place = co_await gate.enter();
  entered += name;
  co_await sleep_for(executor, 1s);
}

TEST(Gate, KeepsItsOrderPastWaitersThatLeave) {
  VirtualExecutor executor;
  Gate gate(executor, 2);
  std::string entered;
  std::map<char, TaskGroup> tasks;
  for (const char name : std::string_view("abcdef")) {
    tasks[name].spawn(stay_a_second(executor, gate, name, entered));
  }
  EXPECT_EQ(entered, "ab");
  tasks.erase('a');
  tasks.erase('c');  // After it was called.
  executor.run_for(0s);
  EXPECT_EQ(entered, "abd");
  executor.run_for(1s);
  EXPECT_EQ(entered, "abdef");
}

}  // namespace
}  // namespace sandbar

#include "store/driver.h"
#include "store/embedded/embedded_store.h"
#include "store/index.h"
#include "store/work_queue.h"
#include "support/helpers.h"
#include "support/manifests.h"
#include "support/virtual_executor.h"

namespace sandbar {
namespace {

// The virtual executor delivers no event until it is run, which makes the cache's watch lag.
class CacheTest : public testing::Test {
 protected:
  CacheTest() { executor.run_for(0s); }

  static Object labelled(std::string_view colour) {
    return with(kinds::config_map().make({"default", "a"}),
                fmt::format("metadata: {{labels: {{colour: {}}}}}", colour));
  }

  TempDir dir;
  VirtualExecutor executor;
  std::unique_ptr<Store> store = open_embedded_store(executor, dir.path() / "db").value();
  Cache cache{executor, *store, kinds::config_map()};
  const Key key{"default", "a"};
};

TEST_F(CacheTest, ShowsItsOwnWritesAtOnceAndNeverGoesBack) {
  std::string seen;
  const Subscription listening = cache.listen([&](const ObjectPtr&, const ObjectPtr& after) {
    seen += fmt::format("{} ", after ? after->label("colour") : "gone");
  });
  ASSERT_TRUE(succeeds(executor.finish(cache.create(labelled("red")))));
  ASSERT_TRUE(succeeds(executor.finish(cache.patch(key, labelled("blue").json()))));
  EXPECT_EQ(seen, "red blue ");
  executor.run_for(0s);
  EXPECT_EQ(seen, "red blue ");
}

TEST_F(CacheTest, MayWaitWithItsListForAnotherToFill) {
  Cache first(executor, *store, kinds::secret());
  const Cache second(executor, *store, kinds::config_map(), {}, &first);
  EXPECT_TRUE(first.has_asked());
  EXPECT_FALSE(second.has_asked());
  executor.run_for(0s);
  EXPECT_TRUE(second.has_asked());
  EXPECT_TRUE(second.synced());
}

TEST_F(CacheTest, TellsANewObjectFromAnOldOneOfItsName) {
  const Index by_colour(cache,
                        [](const Object& object) { return std::string(object.label("colour")); });
  const ObjectPtr old = executor.finish(cache.create(labelled("red"))).value();
  ASSERT_TRUE(succeeds(executor.finish(cache.remove(old))));
  EXPECT_TRUE(cache.find(key)->deleting());
  const ObjectPtr fresh = executor.finish(cache.create(labelled("blue"))).value();
  ASSERT_TRUE(succeeds(executor.finish(cache.remove(old))));
  executor.run_for(0s);
  EXPECT_EQ(cache.find(key), fresh);
  EXPECT_EQ(by_colour.find("red").size(), 0U);
  EXPECT_EQ(by_colour.find("blue").size(), 1U);
}

TEST_F(CacheTest, ALaggingWatchDoesNotUndoADeletion) {
  const ObjectPtr made = executor.finish(cache.create(labelled("red"))).value();
  ASSERT_TRUE(succeeds(executor.finish(store->patch(cache.kind(), key, labelled("blue").json()))));
  ASSERT_TRUE(succeeds(executor.finish(cache.remove(made))));
  std::string seen;
  const Subscription listening = cache.listen([&](const ObjectPtr&, const ObjectPtr& after) {
    seen += after ? fmt::format("{}:{} ", after->label("colour"), after->deleting()) : "gone";
  });
  executor.run_for(0s);
  EXPECT_EQ(seen, "red:true blue:true gone");
}

TEST_F(CacheTest, ALaggingWatchDoesNotBringBackWhatLeftTheSelection) {
  Cache red(executor, *store, cache.kind(), {.labels = Selector::parse("colour=red").value()});
  executor.run_for(0s);
  std::string seen;
  const Subscription listening =
      red.listen([&](const ObjectPtr&, const ObjectPtr& after) { seen += after ? "+" : "-"; });
  ASSERT_TRUE(succeeds(executor.finish(red.create(labelled("red")))));
  ASSERT_TRUE(succeeds(executor.finish(red.patch(key, labelled("blue").json()))));
  executor.run_for(0s);
  EXPECT_EQ(seen, "+-");
  ASSERT_TRUE(succeeds(executor.finish(store->patch(cache.kind(), key, labelled("red").json()))));
  executor.run_for(0s);
  EXPECT_EQ(seen, "+-+");
}

class WorkQueueTest : public testing::Test {
 protected:
  Task<Result<>> reconcile(Key key) {
    runs += key.name;
    most_at_once = std::max(most_at_once, ++at_once);
    co_await sleep_for(executor, work_time);
    --at_once;
    if (key.name == "!") throw std::runtime_error("planted");
    co_return Result<>();
  }

  VirtualExecutor executor;
  std::string runs;
  Duration work_time = 1s;
  int at_once = 0;
  int most_at_once = 0;
  WorkQueue queue{executor, "test", 2, std::bind_front(&WorkQueueTest::reconcile, this)};
};

TEST_F(WorkQueueTest, MergesRepeatsAndKeepsToItsWorkers) {
  for (const char* name : {"a", "b", "a", "c", "d"}) queue.add({"", name});
  executor.run_for(1min);
  EXPECT_EQ(runs, "");
  queue.start();
  executor.run_for(1min);
  EXPECT_EQ(runs, "abcd");
  EXPECT_EQ(most_at_once, 2);
}

TEST_F(WorkQueueTest, NewWorkTakesTurnsWithWhatGatheredBeforeTheStart) {
  for (const char* name : {"a", "b", "c", "d", "e"}) queue.add({"", name});
  queue.start();
  for (const char* name : {"x", "e", "y"}) queue.add({"", name});
  executor.run_for(1min);
  EXPECT_EQ(runs, "axbecyd");
}

TEST_F(WorkQueueTest, RunsAKeyAgainAfterItsRunIfItWasAddedMeanwhile) {
  queue.start();
  queue.add({"", "a"});
  executor.run_for(500ms);
  queue.add({"", "a"});
  queue.add({"", "a"});
  executor.run_for(1min);
  EXPECT_EQ(runs, "aa");
  EXPECT_EQ(most_at_once, 1);
}

TEST_F(WorkQueueTest, KeepsTheEarliestTime) {
  queue.start();
  for (const auto delay : {20s, 10s, 30s}) queue.add_at({"", "a"}, executor.now() + delay);
  executor.run_for(9s);
  EXPECT_EQ(runs, "");
  executor.run_for(2s);
  EXPECT_EQ(runs, "a");
}

TEST(WorkQueueOutage, IsCountedInFullAndLoggedOnce) {
  VirtualExecutor executor;
  int runs = 0;
  const auto unreachable = [](int& count, Key) -> Task<Result<>> {
    ++count;
    co_return fail(Code::kUnavailable, "the store is away");
  };
  WorkQueue queue(executor, "outage", 4, std::bind_front(unreachable, std::ref(runs)));
  for (int i = 0; i < 100; ++i) queue.add({"", std::to_string(i)});
  EXPECT_NE(metrics::expose().find("sandbar_queue_depth{queue=\"outage\"} 100\n"),
            std::string::npos);
  CapturedLog log;
  queue.start();
  executor.run_for(20s);
  EXPECT_GT(runs, 1000);
  EXPECT_EQ(log.lines_with("the store is away"), 1U);
  EXPECT_NE(metrics::expose().find(fmt::format("errors_total{{queue=\"outage\"}} {}\n", runs)),
            std::string::npos);
}

TEST_F(WorkQueueTest, RetriesAFailureMoreAndMoreSlowly) {
  work_time = 0s;
  queue.start();
  queue.add({"", "!"});
  executor.run_for(1min);
  EXPECT_GE(runs.size(), 12U);
  EXPECT_LE(runs.size(), 16U);
}

}  // namespace
}  // namespace sandbar

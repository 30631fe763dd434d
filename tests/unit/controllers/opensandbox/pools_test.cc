#include "controllers/opensandbox/batch_world.h"

namespace sandbar::opensandbox {
namespace {

struct Pools : testing::Test, BatchWorld {
  int64_t count_pods(std::string_view image) {
    return std::ranges::count_if(list(kinds::pod()), [image](const ObjectPtr& each) {
      return each->spec()["containers"].at(0)["image"].text() == image;
    });
  }
  int64_t writes(std::string_view what) { return std::ranges::count(leader->link.writes, what); }
};

TEST_F(Pools, FillsToTheMiddleOfItsBufferAndRests) {
  add_pool({2, 10, 5, 20});
  EXPECT_EQ(pool_counts(), "6 0 6 6");
  const ObjectPtr first = list(kinds::pod()).at(0);
  EXPECT_EQ(first->label(kPoolLabel), "pool");
  EXPECT_EQ(first->label(kRevisionLabel), get(pool_kind(), "pool")->status()["revision"].text());
  EXPECT_TRUE(is_at_rest());
}

TEST_F(Pools, MakesNoPodTooManyThroughASlowApiServer) {
  leader->link.most_latency = 300ms;
  leader->link.most_lag = 100ms;
  for (int number = 0; number < 10; ++number) {
    create(pool_manifest(fmt::format("pool{}", number), {2, 20, 0, 30}, "Delete"));
  }
  run(1min);
  EXPECT_EQ(writes("create pods"), 110);
}

TEST_F(Pools, RefillsOnlyBelowItsBuffer) {
  add_pool({2, 10, 5, 20});
  add_batch("a", "replicas: 3, poolRef: pool");
  EXPECT_EQ(pool_counts(), "6 3 3 6");
  add_batch("b", "replicas: 2, poolRef: pool");
  EXPECT_EQ(pool_counts(), "11 5 6 11");
}

TEST_F(Pools, SlowPodsCountTowardTheTargetAndTheBudget) {
  host.start_time = 1min;
  add_pool({0, 2, 0, 100});
  add_batch("a", "replicas: 39, poolRef: pool");
  EXPECT_EQ(pool_counts(), "10 0 0 10");
  run(5min);
  EXPECT_EQ(pool_counts(), "40 39 1 40");
  EXPECT_EQ(writes("create pods"), 40);
  EXPECT_EQ(writes("remove pods"), 0);
}

TEST_F(Pools, KeepsASurplusThroughTheGapBetweenBatches) {
  add_pool({0, 2, 0, 20}, "Noop");
  for (int round = 0; round < 8; ++round) {
    add_batch("a", "replicas: 10, poolRef: pool");
    ASSERT_EQ(batch_counts("a"), "10 10 10");
    remove(batch_kind(), "a");
  }
  EXPECT_EQ(writes("create pods"), 11);
  run(10s);
  EXPECT_EQ(pool_counts(), "1 0 1 1");
}

TEST_F(Pools, ShrinksAtOnceWhenEditedButSparesAllocatedPods) {
  add_pool({4, 4, 0, 20});
  add_batch("a", "replicas: 3, poolRef: pool");
  edit(pool_kind(), "pool", "capacitySpec: {poolMax: 1}");
  EXPECT_EQ(pool_counts(), "3 3 0 3");
  EXPECT_EQ(batch_counts("a"), "3 3 3");
}

TEST_F(Pools, RollsIdlePodsWithinItsBudget) {
  add_pool({8, 8, 0, 20});
  add_batch("a", "replicas: 2, poolRef: pool");
  const auto kept = members("a");
  host.start_time = 10s;
  edit(pool_kind(), "pool", pod_template("new") + ", updateStrategy: {maxUnavailable: 2}");
  for (int second = 0; second < 90; ++second, run(1s)) {
    ASSERT_GE(get(pool_kind(), "pool")->status()["available"].integer(), 6);
  }
  EXPECT_EQ(pool_counts(), "10 2 8 8");
  EXPECT_EQ(count_pods("img"), 2);
  EXPECT_EQ(members("a"), kept);
}

TEST_F(Pools, ABrokenTemplateCostsOnlyItsBudgetAndSaysWhy) {
  add_pool({8, 8, 0, 8});
  edit(pool_kind(), "pool", pod_template("missing"));
  EXPECT_EQ(pool_counts(), "8 0 6 2");
  EXPECT_TRUE(mentions(condition(get(pool_kind(), "pool"), "PodFailed"), "no such image"));
  edit(pool_kind(), "pool", pod_template("img"));
  EXPECT_EQ(pool_counts(), "8 0 8 8");
  EXPECT_EQ(condition(get(pool_kind(), "pool"), "PodFailed"), "");
}

TEST_F(Pools, PodsThatKeepDyingAreReplacedEverMoreSlowly) {
  add_pool({1, 1, 0, 1}, "Delete", "crashing");
  run(5min);
  EXPECT_GT(writes("create pods"), 10);
  EXPECT_LT(writes("create pods"), 40);
  EXPECT_TRUE(mentions(condition(get(pool_kind(), "pool"), "PodFailed"), "have ended"));
}

TEST_F(Pools, EvictsAPodOnceItIsIdle) {
  add_pool({2, 2, 0, 3}, "Noop");
  add_batch("a", "poolRef: pool");
  for (const ObjectPtr& each : list(kinds::pod())) {
    patch(kinds::pod(), std::string(each->name()),
          yaml("metadata: {labels: {pool.opensandbox.io/evict: ''}}"));
  }
  run();
  const std::string used = members("a").at(0);
  EXPECT_EQ(writes("remove pods"), 2);
  EXPECT_TRUE(pod(used));
  remove(batch_kind(), "a");
  EXPECT_FALSE(pod(used));
}

TEST_F(Pools, DeleteAndNoopRecycling) {
  add_pool({0, 2, 2, 2});
  const auto first = pod_uids();
  add_batch("a", "replicas: 2, poolRef: pool");
  edit(pool_kind(), "pool", "recycleStrategy: {type: Noop}");
  remove(batch_kind(), "a");
  EXPECT_EQ(pod_uids(), first);

  add_batch("a", "replicas: 2, poolRef: pool");
  edit(pool_kind(), "pool", "recycleStrategy: {type: Delete}");
  remove(batch_kind(), "a");
  EXPECT_FALSE(batch("a"));
  EXPECT_EQ(pool_counts(), "2 0 2 2");
  for (const std::string& uid : pod_uids()) EXPECT_FALSE(first.contains(uid));
}

TEST_F(Pools, NoopTakesTheLastTokenFromAnAgent) {
  create(with(pool_manifest("pool", {0, 1, 1, 1}, "Noop"),
              "spec: {template: {metadata: {annotations: {sandbar.dev/agent: main}}}}"));
  add_batch("a", "poolRef: pool");
  const ObjectPtr used = pod(members("a").at(0));
  remove(batch_kind(), "a");
  const std::string request = host.machines.at(std::string(used->uid())).requests.at(0);
  EXPECT_TRUE(mentions(request, "POST /init"));
  EXPECT_TRUE(mentions(request, agent_secret_of(*used, vault)));
  EXPECT_EQ(pool_counts(), "1 0 1 1");
}

TEST_F(Pools, RestartGivesFreshContainersEachTime) {
  create(with(pool_manifest("pool", {0, 1, 1, 1}, "Restart"),
              R"({metadata: {annotations: {sandbox.opensandbox.io/restart-config:
                    '{"blacklist":["proxy"],"restartCommand":["halt","now"]}'}},
                  spec: {template: {spec: {containers: [{name: main, image: img},
                                                        {name: proxy, image: img}]}}}})"));
  for (int use = 0; use < 3; ++use) {
    add_batch("a", "poolRef: pool");
    EXPECT_EQ(
        pod(members("a").at(0))->status()["containerStatuses"].at(0)["restartCount"].integer(),
        use);
    remove(batch_kind(), "a");
  }
  EXPECT_EQ(host.restart_commands, std::vector<std::string>(3, "main: halt now"));
  EXPECT_EQ(writes("create pods"), 1);
}

TEST_F(Pools, ANewLeaderServesFromTheOneListOfItsCache) {
  add_pool({0, 2, 2, 2});
  add_batch("a", "poolRef: pool");
  restart();
  run();
  add_batch("b", "poolRef: pool");
  EXPECT_EQ(batch_counts("b"), "1 1 1");
  EXPECT_NE(members("b"), members("a"));
  EXPECT_EQ(leader->link.reads, 0);
}

TEST_F(Pools, APodThatWillNotRestartIsDeleted) {
  add_pool({0, 1, 1, 1}, "Restart", "stubborn");
  add_batch("a", "poolRef: pool");
  const std::string used = members("a").at(0);
  remove(batch_kind(), "a");
  add_batch("b", "poolRef: pool");
  run(100s);
  EXPECT_EQ(batch_counts("b"), "0 0 0");
  run(30s);
  EXPECT_EQ(host.restart_commands.size(), 4);
  EXPECT_FALSE(batch("a"));
  EXPECT_FALSE(pod(used));
  EXPECT_EQ(batch_counts("b"), "1 1 1");
}

TEST_F(Pools, RecyclesThePodsOfABatchThatVanishedUnseen) {
  add_pool({0, 2, 2, 2});
  add_batch("a", "replicas: 2, poolRef: pool");
  const auto used = members("a");
  leader.reset();
  patch(batch_kind(), "a", yaml("metadata: {finalizers: null}"));
  remove(batch_kind(), "a");
  create(manifest(batch_kind(), "a", "replicas: 2, poolRef: pool"));
  restart();
  run();
  EXPECT_EQ(batch_counts("a"), "2 2 2");
  for (const std::string& name : used) EXPECT_FALSE(pod(name));
}

TEST_F(Pools, ALedgerThatIsMalformedStopsThePoolUntilItIsRemoved) {
  add_pool({1, 1, 0, 9});
  add_batch("a", "replicas: 2, poolRef: pool");
  const auto kept = members("a");
  Json status = get(pool_kind(), "pool")->status().json();
  place(status, {"ledger"}) = "what";
  set_status(pool_kind(), "pool", status);
  add_batch("b", "poolRef: pool");
  EXPECT_TRUE(mentions(condition(get(pool_kind(), "pool")), "status.ledger: line 1"));
  EXPECT_TRUE(mentions(condition(batch("b")), "status.ledger"));

  erase(status, {"ledger"});
  set_status(pool_kind(), "pool", status);
  run();
  EXPECT_EQ(members("a"), kept);
  EXPECT_EQ(batch_counts("b"), "1 1 1");
  EXPECT_EQ(pool_counts(), "4 3 1 4");
}

TEST_F(Pools, AStreamOfPodEventsCausesFewStatusWrites) {
  add_pool({200, 200, 0, 200});
  leader->link.writes.clear();
  const size_t reads = leader->link.reads;
  for (const ObjectPtr& each : list(kinds::pod())) {
    set_status(kinds::pod(), std::string(each->name()), yaml("phase: Running"));
    run(5ms);
  }
  run();
  EXPECT_EQ(pool_counts(), "200 0 0 200");
  EXPECT_LE(leader->link.writes.size(), 7);
  EXPECT_EQ(leader->link.reads, reads);
}

TEST_F(Pools, RefusesWhatContradictsItself) {
  EXPECT_TRUE(fails(try_create(pool_manifest("a", {3, 2, 0, 9}, "Delete")), Code::kInvalid,
                    "bufferMin (3) is more than bufferMax (2)"));
  EXPECT_TRUE(
      fails(try_create(pool_manifest("a", {0, 2, 5, 4}, "Delete")), Code::kInvalid, "poolMin"));
  const Object good = pool_manifest("a", {0, 2, 0, 4}, "Restart");
  EXPECT_TRUE(
      fails(try_create(with(good, "spec: {template: null}")), Code::kInvalid, "spec.template"));
  EXPECT_TRUE(fails(try_create(with(good, "spec: {scaleStrategy: {maxUnavailable: lots}}")),
                    Code::kInvalid, "spec.scaleStrategy.maxUnavailable"));
  EXPECT_TRUE(
      fails(try_create(with(
                good, "metadata: {annotations: {sandbox.opensandbox.io/restart-config: '{'}}")),
            Code::kInvalid, "restart-config"));
}

}  // namespace
}  // namespace sandbar::opensandbox

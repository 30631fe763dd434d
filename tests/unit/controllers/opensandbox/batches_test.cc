#include "controllers/opensandbox/batch_world.h"

namespace sandbar::opensandbox {
namespace {

struct Batches : testing::Test, BatchWorld {
  void expect_endpoints_of_members(const std::string& name) {
    JsonArray addresses;
    for (const std::string& member : members(name))
      addresses.push_back(pod(member)->status()["podIP"].json());
    EXPECT_EQ(batch(name)->annotation(kEndpointsAnnotation), to_json(addresses));
  }
};

TEST_F(Batches, AnySizeIsDeliveredByThreeWrites) {
  add_pool({300, 300, 0, 1000});
  leader->link.most_latency = 40ms;
  leader->link.most_lag = 40ms;
  for (const int size : {1, 10, 300}) {
    const std::string name = fmt::format("of-{}", size);
    leader->link.writes.clear();
    const size_t reads = leader->link.reads;
    create(manifest(batch_kind(), name, fmt::format("replicas: {}, poolRef: pool", size)));
    for (int step = 0; step < 1000 && batch(name)->status()["ready"].integer() < size; ++step)
      run(1ms);
    EXPECT_EQ(join(leader->link.writes, ", "),
              "status pools, patch batchsandboxes, status batchsandboxes");
    EXPECT_EQ(leader->link.reads, reads);
    expect_endpoints_of_members(name);
    EXPECT_EQ(batch(name)->status()["phase"].text(), "Succeed");
    EXPECT_TRUE(has_finalizer(*batch(name), kPoolFinalizer));
    run(20s);
  }
  EXPECT_EQ(pool_counts(), "611 311 300 611");
}

TEST_F(Batches, AStreamOfPodEventsCausesFewerLooksTheLargerTheBatch) {
  add_pool({0, 200, 200, 200});
  add_batch("a", "replicas: 200, poolRef: pool");
  leader->link.writes.clear();
  for (const std::string& name : members("a")) {
    set_status(kinds::pod(), name, with(*pod(name), "status: {conditions: []}").status().json());
    run(5ms);
  }
  run();
  EXPECT_EQ(batch_counts("a"), "200 200 0");
  EXPECT_LE(leader->link.writes.size(), 11);
}

TEST_F(Batches, ATemplateBesideAPoolRefStillGetsThePoolsPods) {
  add_pool({2, 2, 0, 9});
  add_batch("a", "replicas: 2, poolRef: pool, " + pod_template("other"));
  EXPECT_EQ(batch_counts("a"), "2 2 2");
  EXPECT_FALSE(pod("a-0"));
}

TEST_F(Batches, PooledScalesBothWaysAndKeepsItsIndexes) {
  add_pool({0, 5, 5, 5}, "Noop");
  add_batch("a", "replicas: 3, poolRef: pool");
  const std::string first = members("a").at(0);
  for (const int size : {5, 1, 5, 2}) {
    edit(batch_kind(), "a", fmt::format("replicas: {}", size));
    EXPECT_EQ(batch_counts("a"), fmt::format("{0} {0} {0}", size));
    EXPECT_EQ(pool_counts(), fmt::format("5 {} {} 5", size, 5 - size));
    EXPECT_EQ(members("a").at(0), first);
    expect_endpoints_of_members("a");
  }
  EXPECT_TRUE(is_at_rest());
}

TEST_F(Batches, WaitingBatchesAreServedOldestFirst) {
  add_pool({0, 3, 3, 3});
  add_batch("holder", "replicas: 3, poolRef: pool");
  create(manifest(batch_kind(), "z", "replicas: 2, poolRef: pool"));
  add_batch("y", "replicas: 3, poolRef: pool");
  add_batch("x", "replicas: 1, poolRef: pool");
  EXPECT_TRUE(mentions(condition(batch("z"), "Progressing"), "Creating"));
  remove(batch_kind(), "holder");
  EXPECT_EQ(batch_counts("z") + ", " + batch_counts("y") + ", " + batch_counts("x"),
            "2 2 2, 1 1 1, 0 0 0");
  restart();
  remove(batch_kind(), "z");
  EXPECT_EQ(batch_counts("y") + ", " + batch_counts("x"), "3 3 3, 0 0 0");
}

TEST_F(Batches, ALostPodIsReplacedAtItsIndexAndReported) {
  add_pool({1, 1, 0, 9});
  add_batch("pooled", "replicas: 3, poolRef: pool");
  add_batch("own", "replicas: 3, " + pod_template());
  for (const std::string name : {"pooled", "own"}) {
    const auto before = members(name);
    const ObjectPtr lost = pod(before[1]);
    EXPECT_EQ(condition(batch(name), kPodLostCondition), "");
    remove(kinds::pod(), before[1]);
    const auto after = members(name);
    EXPECT_EQ(after[0] + after[2], before[0] + before[2]);
    EXPECT_NE(pod(after[1])->uid(), lost->uid());
    EXPECT_EQ(batch_counts(name), "3 3 3");
    EXPECT_TRUE(mentions(condition(batch(name), kPodLostCondition), before[1] + " at index 1"));
    expect_endpoints_of_members(name);

    const ObjectPtr evicted = pod(after[2]);
    set_status(kinds::pod(), after[2], yaml("{phase: Failed, reason: Evicted}"));
    run();
    EXPECT_NE(pod(members(name)[2])->uid(), evicted->uid());
    EXPECT_EQ(batch_counts(name), "3 3 3");
  }
}

TEST_F(Batches, APodThatItsUserHandsBackIsNotReplaced) {
  add_pool({0, 3, 3, 3}, "Noop");
  add_batch("a", "replicas: 2, poolRef: pool");
  const std::string list = fmt::format(R"({{"pods":["{}"]}})", members("a").at(0));
  annotate(batch_kind(), "a", kReleaseAnnotation, Json(list));
  EXPECT_EQ(batch("a")->annotation(kReleasedAnnotation), list);
  EXPECT_EQ(batch_counts("a"), "1 1 1");
  EXPECT_EQ(pool_counts(), "3 1 2 3");
  EXPECT_TRUE(is_at_rest());
}

TEST_F(Batches, UnpooledPodsArePatchedByIndexAndScale) {
  add_batch("a", "replicas: 3, " + pod_template() + R"(, shardPatches: [
      {metadata: {labels: {role: first}}},
      {spec: {containers: [{name: main, image: second}]}}])");
  EXPECT_EQ(batch_counts("a"), "3 3 3");
  EXPECT_EQ(pod("a-0")->label("role"), "first");
  EXPECT_EQ(pod("a-1")->spec()["containers"].at(0)["image"].text(), "second");
  EXPECT_EQ(pod("a-2")->spec()["containers"].at(0)["image"].text(), "img");
  EXPECT_EQ(pod("a-2")->label(kIndexLabel), "2");
  edit(batch_kind(), "a", "replicas: 150");
  EXPECT_EQ(batch_counts("a"), "150 150 150");
  edit(batch_kind(), "a", "replicas: 1");
  EXPECT_EQ(pod_uids().size(), 1);
  expect_endpoints_of_members("a");
  EXPECT_EQ(condition(batch("a"), kPodLostCondition), "");
  remove(batch_kind(), "a");
  EXPECT_TRUE(pod_uids().empty());
}

TEST_F(Batches, FailsWhileAPodDoesAndThenRecovers) {
  add_batch("a", "replicas: 2, " + pod_template("missing"));
  EXPECT_EQ(batch("a")->status()["phase"].text(), "Failed");
  EXPECT_TRUE(mentions(condition(batch("a"), "PodFailed"), "ErrImagePull: pod a-0"));
  edit(batch_kind(), "a", pod_template());
  remove(kinds::pod(), "a-0");
  remove(kinds::pod(), "a-1");
  EXPECT_EQ(batch("a")->status()["phase"].text(), "Succeed");
  EXPECT_EQ(batch("a")->status()["conditions"].items().size(), 1);
}

TEST_F(Batches, ANameThatIsTakenIsReported) {
  create(manifest(kinds::pod(), "a-0", "containers: [{name: main, image: img}]"));
  add_batch("a", pod_template());
  EXPECT_TRUE(mentions(condition(batch("a")), "a-0 is taken"));
  remove(kinds::pod(), "a-0");
  run(30s);
  EXPECT_EQ(batch_counts("a"), "1 1 1");
}

TEST_F(Batches, ExpiresUnlessRenewed) {
  add_pool({0, 1, 1, 1}, "Noop");
  const auto in = [this](Duration span) {
    return fmt::format("expireTime: '{}'", format_time(executor.now() + span));
  };
  add_batch("a", "poolRef: pool, " + in(1min));
  edit(batch_kind(), "a", in(1h));
  run(59min);
  ASSERT_TRUE(batch("a"));
  run(1min);
  EXPECT_FALSE(batch("a"));
  EXPECT_EQ(pool_counts(), "1 0 1 1");
}

TEST_F(Batches, AnImpossibleBatchBlocksNoOther) {
  add_batch("early", "poolRef: pool");
  EXPECT_TRUE(mentions(condition(batch("early")), "PoolNotFound"));
  add_batch("huge", "replicas: 4, poolRef: pool");
  add_pool({0, 3, 0, 3});
  add_batch("late", "replicas: 2, poolRef: pool");
  EXPECT_EQ(condition(batch("early")), "");
  EXPECT_TRUE(mentions(condition(batch("huge")), "PoolTooSmall: it asks for 4 pods"));
  EXPECT_EQ(batch_counts("late"), "2 2 2");
  edit(pool_kind(), "pool", "capacitySpec: {poolMax: 7}");
  EXPECT_EQ(batch_counts("huge"), "4 4 4");
  EXPECT_EQ(condition(batch("huge")), "");
}

TEST_F(Batches, AMalformedAnnotationHoldsUpItsOwnBatchAlone) {
  add_pool({0, 3, 3, 3});
  add_batch("a", "replicas: 2, poolRef: pool");
  const auto used = members("a");
  annotate(batch_kind(), "a", kAllocatedAnnotation, "{]");
  restart();
  add_batch("b", "replicas: 2, poolRef: pool");
  EXPECT_TRUE(
      mentions(condition(batch("a")), "MalformedAnnotation: sandbox.opensandbox.io/alloc-status"));
  EXPECT_EQ(batch_counts("b"), "1 1 1");
  remove(batch_kind(), "a");
  EXPECT_FALSE(batch("a"));
  EXPECT_EQ(batch_counts("b"), "2 2 2");
  for (const std::string& name : used) EXPECT_FALSE(pod(name));
}

TEST_F(Batches, ACopyOfAnotherBatchGetsPodsOfItsOwn) {
  add_pool({2, 2, 0, 9});
  add_batch("a", "replicas: 2, poolRef: pool");
  const auto kept = members("a");
  create(with(*batch("a"), "metadata: {name: b, resourceVersion: null}"));
  run();
  EXPECT_EQ(members("a"), kept);
  EXPECT_EQ(batch_counts("b"), "2 2 2");
  EXPECT_EQ(pool_counts(), "6 4 2 6");
}

TEST_F(Batches, MovesToAnotherPoolAndBack) {
  add_pool({0, 2, 2, 2});
  create(pool_manifest("other", {0, 2, 2, 2}, "Delete"));
  add_batch("a", "replicas: 2, poolRef: pool, " + pod_template());
  for (const std::string pool : {"other", "", "pool"}) {
    const auto used = members("a");
    edit(batch_kind(), "a", fmt::format("poolRef: '{}'", pool));
    EXPECT_EQ(batch_counts("a"), "2 2 2");
    EXPECT_EQ(pod(members("a").at(0))->label(kPoolLabel), pool);
    for (const std::string& name : used) EXPECT_FALSE(pod(name));
  }
  EXPECT_EQ(pool_counts("other"), "2 0 2 2");
}

TEST_F(Batches, OutlivesItsPoolAndFindsTheNext) {
  add_pool({0, 2, 2, 2});
  add_batch("a", "replicas: 2, poolRef: pool");
  add_batch("b", "replicas: 0, poolRef: pool");
  remove(pool_kind(), "pool");
  EXPECT_EQ(batch_counts("a"), "0 0 0");
  EXPECT_TRUE(mentions(condition(batch("a")), "PoolNotFound"));
  add_pool({0, 2, 2, 2});
  EXPECT_EQ(batch_counts("a"), "2 2 2");
  remove(pool_kind(), "pool");
  remove(batch_kind(), "a");
  EXPECT_FALSE(batch("a"));
}

TEST_F(Batches, AStarChoosesAPoolOnce) {
  add_batch("a", "poolRef: '*', " + pod_template("wanted"));
  add_pool({1, 1, 0, 9});
  EXPECT_EQ(condition(batch("a")), "NoPoolFits: no pool fits: pool fails on image");
  create(pool_manifest("right", {1, 1, 0, 9}, "Delete", "wanted"));
  run();
  EXPECT_EQ(batch("a")->spec()["poolRef"].text(), "right");
  const auto kept = members("a");
  create(pool_manifest("emptier", {1, 1, 0, 9}, "Delete", "wanted"));
  run();
  edit(batch_kind(), "a", "poolRef: '*'");
  EXPECT_EQ(batch("a")->spec()["poolRef"].text(), "right");
  EXPECT_EQ(members("a"), kept);
}

TEST_F(Batches, AStarSaysWhenItsPoolsNameLeavesNoRoom) {
  add_pool({0, 0, 0, 10'000});
  add_batch("a", "replicas: 9000, poolRef: '*'");
  EXPECT_TRUE(mentions(condition(batch("a")), "NoPoolFits: pool pool: "));
  EXPECT_TRUE(mentions(condition(batch("a")), "split the batch"));
}

TEST_F(Batches, TheWorkOfCheckingPatchesIsBounded) {
  const auto patched = [](size_t word_bytes, size_t patches) {
    Object object = manifest(batch_kind(), "a", pod_template());
    place(object.json(), {"spec", "taskTemplate", "spec", "process", "command"}) =
        JsonArray(1, Json(std::string(word_bytes, 'x')));
    place(object.json(), {"spec", "shardTaskPatches"}) = JsonArray(patches, Json(JsonObject()));
    return object;
  };
  EXPECT_TRUE(check_batch(patched(400'000, 2)));
  EXPECT_TRUE(fails(check_batch(patched(400'000, 200)), Code::kInvalid, "at most 167 fit"));
  EXPECT_TRUE(fails(check_batch(patched(1, 10'001)), Code::kInvalid, "at most 10000 fit"));
}

TEST_F(Batches, RefusalsNameTheField) {
  const std::string own = pod_template() + ", ";
  const std::string task = own + "taskTemplate: {spec: {process: {command: [a]}}}, ";
  const std::pair<std::string, std::string_view> cases[] = {
      {"replicas: 1", "spec.template or spec.poolRef"},
      {own + "replicas: -1", "spec.replicas"},
      {own + "replicas: 10001", "spec.replicas"},
      {"poolRef: a-pool-with-a-name, replicas: 9000", "annotations"},
      {own + "pause: true, replicas: 2", "1 replica"},
      {own + "shardPatches: {}", "spec.shardPatches: must be a list"},
      {own + "shardPatches: [{}, {spec: {containers: [{image: x}]}}]",
       "spec.shardPatches[1]: spec: containers"},
      {own + "shardPatches: [{spec: {containers: [{name: main, imag: x}]}}]", "imag"},
      {"poolRef: a, shardPatches: [{}]", "spec.shardPatches"},
      {own + "shardTaskPatches: [{}]", "no spec.taskTemplate"},
      {own + "taskTemplate: {spec: {}}", "command is required"},
      {task + "shardTaskPatches: [{spec: {process: {args: [1]}}}]", "put it in quotes"},
      {task + "taskResourcePolicyWhenCompleted: Keep", "Retain or Release"},
      {task + "replicas: 9000", "results of at most"}};
  for (const auto& [spec, why] : cases) {
    EXPECT_TRUE(fails(try_create(manifest(batch_kind(), "a", spec)), Code::kInvalid, why)) << spec;
  }
}

}  // namespace
}  // namespace sandbar::opensandbox

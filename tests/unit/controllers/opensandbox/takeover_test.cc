#include "controllers/opensandbox/batch_world.h"

namespace sandbar::opensandbox {
namespace {

// Objects as upstream's controller leaves them: a pool of six, with no ledger.
struct Takeover : testing::Test, BatchWorld {
  Takeover() {
    leader.reset();
    const ObjectPtr pool = create(pool_manifest("pool", {0, 6, 0, 6}, "Delete"));
    for (int number = 0; number < 6; ++number) {
      Object member = manifest(kinds::pod(), fmt::format("pool-p{}", number),
                               "containers: [{name: main, image: img, imagePullPolicy: Always}]");
      member.set_controller(*pool);
      member.set_label(kPoolLabel, "pool");
      member.set_label(kRevisionLabel, "0123456789abcdef");
      create(member);
    }
    set_status(pool_kind(), "pool",
               yaml("{observedGeneration: 1, revision: '0123456789abcdef', total: 6, allocated: 2, "
                    "available: 4, updated: 6}"));
    run();
  }

  void leave_batch(const std::string& name, std::string_view spec, const StringMap& annotations,
                   int running = 0) {
    Object left = manifest(batch_kind(), name, spec);
    for (const auto& [key, value] : annotations)
      left.set_annotation("sandbox.opensandbox.io/" + key, value);
    place_array(left.json(), {"metadata", "finalizers"}).emplace_back(kPoolFinalizer);
    create(left);
    set_status(
        batch_kind(), name,
        yaml(fmt::format("{{replicas: 2, allocated: 2, ready: 2, phase: Succeed, taskPending: 0, "
                         "taskRunning: {}, taskSucceed: 0, taskFailed: 0, taskUnknown: 0}}",
                         running)));
  }
};

TEST_F(Takeover, ReplacesNoPodAndGivesOutNoneThatIsInUse) {
  leave_batch("a", "replicas: 2, poolRef: pool",
              {{"alloc-status", R"({"pods":["pool-p1","pool-p0"]})"}});
  leave_batch("garbled", "poolRef: pool", {{"alloc-status", R"({"pods":["pool-p2")"}});
  create(manifest(batch_kind(), "0-new", "replicas: 4, poolRef: pool"));
  const auto before = pod_uids();
  for (int start = 0; start < 2; ++start) {
    restart();
    run(1min);
    EXPECT_EQ(pod_uids(), before);
    EXPECT_EQ(join(members("a"), " "), "pool-p1 pool-p0");
    EXPECT_EQ(join(members("0-new"), " "), "pool-p3 pool-p4 pool-p5 ");
    EXPECT_EQ(pool_counts(), "6 6 0 6");
    EXPECT_EQ(condition(batch("a"), kPodLostCondition), "");
  }
  remove(batch_kind(), "a");
  EXPECT_FALSE(pod("pool-p0"));
  EXPECT_EQ(batch_counts("0-new"), "4 4 4");
}

TEST_F(Takeover, FinishesTheReleasesThatWereUnderWay) {
  leave_batch("a", "replicas: 3, poolRef: pool",
              {{"alloc-status", R"({"pods":["pool-p0","pool-p1","pool-p2"]})"},
               {"alloc-release", R"({"pods":["pool-p1","pool-p0"]})"},
               {"alloc-released", R"({"pods":["pool-p0"]})"}});
  leave_batch("going", "replicas: 2, poolRef: pool",
              {{"alloc-status", R"({"pods":["pool-p0","pool-p3"]})"}});
  remove(batch_kind(), "going");
  restart();
  run();
  EXPECT_FALSE(batch("going"));
  EXPECT_EQ(batch("a")->annotation(kReleasedAnnotation), R"({"pods":["pool-p0","pool-p1"]})");
  EXPECT_EQ(batch_counts("a"), "1 1 1");
  EXPECT_EQ(pool_counts(), "3 1 2 3");
  EXPECT_TRUE(pod("pool-p2"));
}

TEST_F(Takeover, KeepsAForeignRevisionUntilTheTemplateChanges) {
  const auto before = pod_uids();
  edit(pool_kind(), "pool", "capacitySpec: {poolMax: 7, poolMin: 7}");
  restart();
  run(1min);
  EXPECT_TRUE(std::ranges::includes(pod_uids(), before));
  EXPECT_EQ(pool_counts(), "7 0 7 7");
  for (const ObjectPtr& each : list(kinds::pod()))
    EXPECT_EQ(each->label(kRevisionLabel), "0123456789abcdef");
  edit(pool_kind(), "pool", pod_template("new"));
  EXPECT_EQ(pool_counts(), "7 0 7 7");
  for (const std::string& uid : pod_uids()) EXPECT_FALSE(before.contains(uid));
}

TEST_F(Takeover, RollsOutATemplateThatChangedInBetween) {
  edit(pool_kind(), "pool", pod_template("new"));
  restart();
  run();
  EXPECT_EQ(pool_counts(), "6 0 6 6");
  EXPECT_FALSE(pod("pool-p0"));
}

TEST_F(Takeover, FindsTasksOnWhicheverPodsTheyWerePut) {
  host.upstream_executor = true;
  leave_batch("a", "replicas: 3, poolRef: pool, taskTemplate: {spec: {process: {command: ['1']}}}",
              {{"alloc-status", R"({"pods":["pool-p0","pool-p1","pool-p2"]})"}}, 2);
  const auto tasks_on = [this](const char* name) -> auto& {
    return host.machines.at(std::string(pod(name)->uid())).tasks;
  };
  tasks_on("pool-p2")["a-0"] = {yaml("{name: a-0, process: {command: ['9', '4']}}"),
                                executor.now() + 9s};
  tasks_on("pool-p1")["a-1"] = {yaml("{name: a-1}"), executor.now()};
  restart();
  run(20s);
  EXPECT_EQ(task_counts("a"), "0 0 2 1 0");
  EXPECT_EQ(task_record_of(*batch("a"), 0).exit_code, 4);
  EXPECT_EQ(host.starts.size(), 1);
  EXPECT_TRUE(tasks_on("pool-p0").contains("a-2"));
}

TEST_F(Takeover, ResumesABatchFromTheImagesOfItsSnapshot) {
  leave_batch("a", "pause: false, " + pod_template(), {});
  set_status(batch_kind(), "a", with(*batch("a"), "status: {phase: Paused}").status().json());
  restart();
  run();
  EXPECT_FALSE(pod("a-0"));
  EXPECT_TRUE(mentions(condition(batch("a"), "ResumeFailed"), "SnapshotNotFound"));
  leader.reset();
  create(manifest(snapshot_kind(), "a-pause", "sandboxName: a"));
  set_status(snapshot_kind(), "a-pause",
             yaml("{phase: Succeed, containers: [{containerName: main, imageUri: pushed}]}"));
  restart();
  run();
  ASSERT_TRUE(pod("a-0"));
  EXPECT_EQ(pod("a-0")->spec()["containers"].at(0)["image"].text(), "pushed");
}

}  // namespace
}  // namespace sandbar::opensandbox

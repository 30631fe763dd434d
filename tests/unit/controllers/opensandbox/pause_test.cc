#include "controllers/opensandbox/batch_world.h"
#include "support/paper_states.h"

namespace sandbar::opensandbox {
namespace {

class BatchPause : public BatchWorld, public testing::TestWithParam<bool> {
 protected:
  BatchPause() {
    states.like_a_cluster = GetParam();
    host.pod_states = &states;
  }
  std::string phase() { return batch("a")->status()["phase"].string(); }

  PaperStates states{executor, *store};
};
INSTANTIATE_TEST_SUITE_P(PodsStartBare, BatchPause, testing::Bool());

TEST_P(BatchPause, FilesSurviveAndATaskThatWasCutShortRunsAgain) {
  add_batch("a", pod_template() + ", taskTemplate: {spec: {process: {command: ['900', '0']}}}");
  for (const char* file : {"first", "second"}) {
    states.in(pod("a-0")).files = file;
    edit(batch_kind(), "a", "pause: true");
    EXPECT_EQ(phase(), "Paused");
    EXPECT_FALSE(pod("a-0"));
    EXPECT_TRUE(is_at_rest());
    edit(batch_kind(), "a", "pause: false");
    EXPECT_EQ(phase(), "Succeed");
    EXPECT_EQ(states.in(pod("a-0")).files, file);
    EXPECT_EQ(task_counts("a"), "0 1 0 0 0");
  }
  EXPECT_EQ(condition(batch("a"), kPodLostCondition), "");
  run(1min);
  EXPECT_EQ(states.saved.size(), 1);
}

TEST_P(BatchPause, APooledBatchLeavesItsPoolWhateverCrashes) {
  add_pool({1, 1, 0, 4}, "Noop");
  for (int delay = 0; delay < 8; ++delay) {
    add_batch("a", "poolRef: pool");
    const ObjectPtr used = pod(members("a").at(0));
    states.in(used).files = "mine";
    patch(batch_kind(), "a", yaml("spec: {pause: true}"));
    run(1ms * delay);
    restart();
    run();
    EXPECT_EQ(phase(), "Paused");
    EXPECT_FALSE(pod_uids().contains(std::string(used->uid())));
    edit(batch_kind(), "a", "pause: false");
    EXPECT_FALSE(batch("a")->spec()["poolRef"].present());
    ASSERT_TRUE(pod("a-0"));
    EXPECT_EQ(states.in(pod("a-0")).files, "mine");
    remove(batch_kind(), "a");
  }
  run(1min);
  EXPECT_TRUE(states.saved.empty());
}

TEST_P(BatchPause, AFailureIsAConditionAndKeepsThePod) {
  add_batch("a", pod_template());
  states.failure = fail(Code::kNoSpace, "the disk is full");
  edit(batch_kind(), "a", "pause: true");
  EXPECT_EQ(condition(batch("a"), "PauseFailed"), "SnapshotFailed: the disk is full");
  EXPECT_EQ(phase(), "Succeed");
  EXPECT_FALSE(states.is_frozen(pod("a-0")));
  edit(batch_kind(), "a", "pause: false");
  EXPECT_EQ(condition(batch("a"), "PauseFailed"), "");
}

TEST_P(BatchPause, ASnapshotsImageStartsOtherPodsWithItsFiles) {
  add_batch("a", pod_template());
  states.in(pod("a-0")).files = "prepared";
  create(manifest(snapshot_kind(), "s", "sandboxName: a"));
  create(manifest(snapshot_kind(), "stray", "sandboxName: none"));
  run();
  EXPECT_TRUE(mentions(condition(get(snapshot_kind(), "stray"), "Failed"), "no BatchSandbox"));
  const ObjectPtr snapshot = get(snapshot_kind(), "s");
  ASSERT_EQ(snapshot->status()["phase"].text(), "Succeed");
  add_batch("b", "replicas: 2, " +
                     pod_template(snapshot->status()["containers"].at(0)["imageUri"].text()));
  EXPECT_EQ(batch_counts("b"), "2 2 2");
  EXPECT_EQ(states.in(pod("b-1")).files, "prepared");
  EXPECT_EQ(pod("b-1")->spec()["containers"].at(0)["image"].text(), "img");
  remove(snapshot_kind(), "s");
  run(1min);
  EXPECT_EQ(states.saved.size(), 1);
}

}  // namespace
}  // namespace sandbar::opensandbox

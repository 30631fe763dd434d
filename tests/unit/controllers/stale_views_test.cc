#include "support/remote_store.h"
#include "support/world.h"

namespace sandbar::kruise {
namespace {

// A leader whose watches can be held back, beside the World's own or in its place.
class StaleViews : public World {
 protected:
  StaleViews() {
    executor.run_for(0s);
    controllers.start();
  }

  static const Kind& operations() { return kinds::at("agents.kruise.io", "sandboxupdateops"); }

  void add_sandbox(std::string_view name) {
    create(with(kruise_object("Sandbox", name, kPlainTemplate), "metadata: {labels: {job: a}}"));
    executor.run_for(1s);
  }
  void add_operation() {
    create(kruise_object("SandboxUpdateOps", "next",
                         "selector: {matchLabels: {job: a}}, "
                         "patch: {spec: {containers: [{name: main, image: next}]}}"));
  }
  std::string image_of(std::string pod) {
    return get(kinds::pod(), std::move(pod))->spec()["containers"].at(0)["image"].string();
  }

  RemoteStore line{executor, *store};
  Caches caches{executor, line};
  Controllers controllers{{executor, caches, node, connections, vault, events, settings}};
};

TEST_F(StaleViews, AnOperationCoversSandboxesThatTheCacheHasYetToShow) {
  line.stalled.insert(&kinds::sandbox());
  add_sandbox("a");
  replica.reset();
  add_operation();
  executor.run_for(1s);
  line.stalled.clear();
  executor.run_for(5s);
  EXPECT_EQ(image_of("a"), "next");
}

TEST_F(StaleViews, APausedOperationStartsNoMoreThoughTheCacheHasNotHeard) {
  replica.reset();
  add_sandbox("a");
  add_sandbox("b");
  node.start_time = 1s;
  add_operation();
  executor.run_for(100ms);
  line.stalled.insert(&operations());
  patch(operations(), "next", "spec: {paused: true}");
  executor.run_for(20s);
  EXPECT_EQ(image_of("a"), "next");
  EXPECT_EQ(image_of("b"), "img");
}

TEST_F(StaleViews, ALeaderThatMissedAnUpgradeLeavesTheNewPodAlone) {
  add_sandbox("a");
  line.stalled = {&kinds::sandbox(), &kinds::pod(), &operations()};
  add_operation();
  executor.run_for(5s);
  replica.reset();
  line.stalled.erase(&kinds::pod());
  executor.run_for(5s);
  EXPECT_EQ(image_of("a"), "next");
}

TEST_F(StaleViews, AnOldViewOfItsPodDoesNotMakeASandboxUnready) {
  node.start_time = 2s;
  add_sandbox("a");
  line.stalled.insert(&kinds::pod());
  line.most_latency = 1ms;
  line.writes.clear();
  executor.run_for(5s);
  EXPECT_TRUE(condition_holds(get(kinds::sandbox(), "a")->status(), "Ready"));
  EXPECT_EQ(line.writes, std::vector<std::string>());
}

TEST_F(StaleViews, ALeaderThatMissedASandboxsStartDoesNotReplaceItsLostPod) {
  node.start_time = 2s;
  add_sandbox("a");
  line.stalled = {&kinds::sandbox(), &kinds::pod()};
  executor.run_for(5s);
  const DeleteOptions at_once{.grace_seconds = 0};
  executor.finish(store->remove(kinds::pod(), {"default", "a"}, at_once)).value();
  executor.run_for(1s);
  line.stalled.erase(&kinds::pod());
  executor.run_for(5s);
  EXPECT_EQ(get(kinds::sandbox(), "a")->status()["phase"].text(), "Failed");
  EXPECT_EQ(get(kinds::pod(), "a"), nullptr);
}

TEST_F(StaleViews, ARolloutFinishesWhatAnotherLeaderPledgedBeforeItRemovesMore) {
  replica.reset();
  create_pool(5);
  const ObjectPtr pledged = sandboxes(false).at(3);
  node.start_time = 1h;
  patch(kinds::sandbox_set(), "pool",
        fmt::format("{{metadata: {{annotations: {{sandbar.dev/pledged: other {}@{}}}}}, "
                    "spec: {{template: {{spec: {{containers: [{{name: main, image: next}}]}}}}}}}}",
                    pledged->name(), pledged->version()));
  executor.run_for(5s);
  EXPECT_EQ(get(kinds::sandbox(), std::string(pledged->name())), nullptr);
  EXPECT_EQ(get(kinds::sandbox_set(), "pool")->status()["availableReplicas"].integer(), 4);
}

TEST_F(StaleViews, ASetsStatusIsPutRightAfterAnOldOneLandsLate) {
  replica.reset();
  create_pool(2);
  Object set = *get(kinds::sandbox_set(), "pool");
  place(set.json(), {"status", "availableReplicas"}) = 1;
  executor.finish(store->update_status(kinds::sandbox_set(), set)).value();
  executor.run_for(5s);
  EXPECT_EQ(get(kinds::sandbox_set(), "pool")->status()["availableReplicas"].integer(), 2);
}

}  // namespace
}  // namespace sandbar::kruise

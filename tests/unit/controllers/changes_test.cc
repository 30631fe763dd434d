#include "objects/kruise.h"
#include "objects/kruise_changes.h"
#include "support/world.h"

namespace sandbar {
namespace {

class ChangesTest : public World {
 protected:
  const Kind& operations = kinds::at("agents.kruise.io", "sandboxupdateops");

  void start_sandboxes(int count) {
    for (int number = 0; number < count; ++number) {
      create(with(kruise_object("Sandbox", fmt::format("box{}", number), kPlainTemplate),
                  "metadata: {labels: {app: a}}"));
    }
    executor.run_for(2s);
  }
  void upgrade_to(std::string_view image) {
    create(kruise_object("SandboxUpdateOps", "op",
                         fmt::format("selector: {{matchExpressions: [{{key: app, operator: In, "
                                     "values: [a]}}]}}, updateStrategy: {{maxUnavailable: 25%}}, "
                                     "patch: {{spec: {{containers: [{{name: main, image: {}}}]}}}}",
                                     image)));
  }
  int64_t upgrading() {
    return std::ranges::count_if(list(kinds::sandbox()).items, [](const ObjectPtr& sandbox) {
      return sandbox->status()["phase"].text() == kruise::kUpgradingPhase;
    });
  }
};

TEST_F(ChangesTest, AnOperationKeepsItsBudgetThroughCrashesAndThenRests) {
  start_sandboxes(8);
  upgrade_to("next");
  int64_t most = 0;
  for (int crashes = 0; crashes < 40; ++crashes) {
    executor.run_for(4ms * (crashes % 5));
    most = std::max(most, upgrading());
    restart();
  }
  executor.run_for(1min);
  EXPECT_EQ(most, 2);
  EXPECT_EQ(get(operations, "op")->status()["phase"].text(), "Completed");
  EXPECT_EQ(get(operations, "op")->status()["updatedReplicas"].integer(), 8);
  for (const ObjectPtr& pod : list(kinds::pod()).items) {
    EXPECT_EQ(pod->spec()["containers"].at(0)["image"].text(), "next");
  }
  const uint64_t before = writes();
  restart();
  executor.run_for(1h);
  EXPECT_EQ(writes(), before);
}

TEST_F(ChangesTest, AnOperationEndsEvenIfItsPodsAreNeverReady) {
  start_sandboxes(8);
  upgrade_to("unready");
  executor.run_for(11min);
  const ObjectPtr operation = get(operations, "op");
  EXPECT_EQ(operation->status()["phase"].text(), "Failed");
  EXPECT_TRUE(find_condition(operation->status(), "Failed")["message"].text().starts_with(
      "2 failed, and 6 were not started: box0: the pod was not ready within 10 min"));
}

TEST_F(ChangesTest, AnEditThatNeedsANewPodIsRefusedWithoutAPolicy) {
  start_sandboxes(1);
  const Json edit = yaml("spec: {template: {spec: {hostname: other}}}");
  EXPECT_TRUE(fails(executor.finish(store->patch(kinds::sandbox(), {"default", "box0"}, edit)),
                    Code::kInvalid, "upgradePolicy"));
  const Json limits = yaml(
      "spec: {template: {spec: {containers: [{name: main, image: img, resources: {limits: {cpu: "
      "1}}}]}}}");
  EXPECT_TRUE(fails(executor.finish(store->patch(kinds::sandbox(), {"default", "box0"}, limits)),
                    Code::kInvalid, "BestEffort to Burstable"));
}

TEST_F(ChangesTest, ASandboxThatNeverRanTakesAnyEdit) {
  create(kruise_object("Sandbox", "box",
                       "template: {spec: {containers: [{name: main, image: missing}]}}"));
  executor.run_for(1s);
  patch(kinds::sandbox(), "box",
        "spec: {template: {spec: {containers: [{name: main, image: img, args: [a]}]}}}");
  executor.run_for(1s);
  EXPECT_TRUE(condition_holds(get(kinds::sandbox(), "box")->status(), "Ready"));
}

TEST_F(ChangesTest, ASandboxThatCannotBeRecycledIsKeptAsLongAsAskedAndThenRemoved) {
  start_sandboxes(1);
  patch(kinds::sandbox(), "box0",
        R"(metadata: {annotations: {agents.kruise.io/cleanup-enabled: "true",
      agents.kruise.io/cleanup: "true", agents.kruise.io/cleanup-retain-on-failure: 5m}})");
  executor.run_for(4min);
  const ObjectPtr kept = get(kinds::sandbox(), "box0");
  EXPECT_EQ(find_condition(kept->status(), "Recycling")["reason"].text(), "RecyclingRejected");
  EXPECT_EQ(kruise::state_of(*kept, executor.now()), kruise::State::kDead);
  executor.run_for(2min);
  EXPECT_EQ(get(kinds::sandbox(), "box0"), nullptr);
}

TEST_F(ChangesTest, ASetKeepsItsLastTenRevisions) {
  create_pool(1);
  for (int edit = 1; edit <= 12; ++edit) {
    patch(kinds::sandbox_set(), "pool",
          fmt::format("spec: {{template: {{spec: {{hostname: h{}}}}}}}", edit));
    executor.run_for(1s);
  }
  std::set<std::string> kept;
  for (const ObjectPtr& revision : list(kinds::sandbox_template()).items) {
    kept.insert(revision->spec()["template"]["spec"]["hostname"].string());
  }
  EXPECT_EQ(kept,
            (std::set<std::string>{"h3", "h4", "h5", "h6", "h7", "h8", "h9", "h10", "h11", "h12"}));
  EXPECT_NE(get(kinds::sandbox_template(),
                get(kinds::sandbox_set(), "pool")->status()["currentRevision"].string()),
            nullptr);
}

}  // namespace
}  // namespace sandbar

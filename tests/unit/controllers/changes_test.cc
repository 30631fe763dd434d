#include "base/template_protocol.h"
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
  void edit_with_hook(std::string_view hook) {
    patch(kinds::sandbox(), "box0",
          fmt::format("spec: {{upgradePolicy: {{type: Recreate}}, template: {{spec: {{hostname: "
                      "other}}}}, lifecycle: {{{}: {{exec: {{command: [save]}}}}}}}}",
                      hook));
    executor.run_for(1s);
  }
  Json stage() {
    return find_condition(get(kinds::sandbox(), "box0")->status(), kruise::kUpgradingPhase).json();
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

TEST_F(ChangesTest, AClaimWaitsForItsChangeInPlaceThroughACrash) {
  create_pool(1);
  create(kruise_object("SandboxClaim", "mine",
                       "templateName: pool, inplaceUpdate: {image: next}, "
                       "shutdownTime: '2099-01-01T00:00:00Z'"));
  executor.run_for(1s);
  restart();
  executor.run_for(1s);
  EXPECT_EQ(get(kinds::sandbox_claim(), "mine")->status()["phase"].text(), "Claiming");

  const std::string name(sandboxes(true).at(0)->name());
  Object pod = *get(kinds::pod(), name);
  place(place_array(pod.json(), {"status", "containerStatuses"}).at(0), {"containerID"}) = "new";
  ASSERT_TRUE(executor.finish(store->update_status(kinds::pod(), pod)));
  executor.run_for(1s);
  EXPECT_EQ(get(kinds::sandbox_claim(), "mine")->status()["claimedReplicas"].integer(), 1);
  ASSERT_EQ(sandboxes(true).size(), 1U);
  const ObjectPtr sandbox = get(kinds::sandbox(), name);
  EXPECT_TRUE(kruise::is_delivered(*sandbox));
  EXPECT_EQ(sandbox->spec()["shutdownTime"].text(), "2099-01-01T00:00:00Z");
}

TEST_F(ChangesTest, ALimitCannotBeDroppedInPlace) {
  create(kruise_object("Sandbox", "box",
                       "template: {spec: {containers: [{name: main, image: img, resources: "
                       "{requests: {cpu: 1}, limits: {cpu: 2}}}]}}"));
  executor.run_for(1s);
  const Json edit = yaml(
      "spec: {template: {spec: {containers: [{name: main, image: img, resources: {requests: {cpu: "
      "1}}}]}}}");
  EXPECT_TRUE(fails(executor.finish(store->patch(kinds::sandbox(), {"default", "box"}, edit)),
                    Code::kInvalid, "cannot lose"));
}

TEST_F(ChangesTest, ABackupOfAPodThatNeverGoesFailsAndRests) {
  start_sandboxes(1);
  node.start_time = 24h;  // As on a node that is lost.
  patch(kinds::pod(), "box0", "metadata: {finalizers: [example.com/held]}");
  remove(kinds::pod(), "box0");
  executor.run_for(11min);
  edit_with_hook("preUpgrade");
  const uint64_t before = writes();
  restart();
  executor.run_for(1s);
  EXPECT_EQ(JsonView(stage())["reason"].text(), "PreUpgradeFailed");
  EXPECT_EQ(writes(), before);
}

TEST_F(ChangesTest, ABackupIsNotRunWithoutItsVolume) {
  start_sandboxes(1);
  patch(kinds::sandbox(), "box0",
        R"(metadata: {annotations: {e2b.agents.kruise.io/csi-volume-config:
      '[{"pvName": "absent", "mountPath": "/mnt"}]'}})");
  edit_with_hook("preUpgrade");
  EXPECT_TRUE(JsonView(stage())["message"].text().starts_with(
      "the preUpgrade hook failed: it was not run: mount the volume"))
      << stage();
}

TEST_F(ChangesTest, ARestoreWithNoAgentToRunItLeavesThePodAlone) {
  create(kruise_object("Sandbox", "box0",
                       "template: {metadata: {annotations: {sandbar.dev/agent: ''}}, spec: "
                       "{containers: [{name: main, image: img}]}}"));
  executor.run_for(1s);
  const ObjectPtr pod = get(kinds::pod(), "box0");
  edit_with_hook("postUpgrade");
  EXPECT_EQ(JsonView(stage())["message"].text(),
            "the postUpgrade hook failed: the sandbox has no agent that would run it");
  EXPECT_EQ(get(kinds::pod(), "box0")->uid(), pod->uid());
}

TEST_F(ChangesTest, AnOperationWaitsForARestoreThatIsUnderWay) {
  start_sandboxes(1);
  replica.reset();
  // A restore that waits for its pod to be ready again.
  Object pod = *get(kinds::pod(), "box0");
  const Json ready = pod.status().json();
  place(pod.json(), {"status"}) = yaml("{phase: Running}");
  pod = *executor.finish(store->update_status(kinds::pod(), pod)).value();
  Object sandbox = *get(kinds::sandbox(), "box0");
  place(sandbox.json(), {"status", "phase"}) = kruise::kUpgradingPhase;
  set_condition(place(sandbox.json(), {"status"}), {"Upgrading", false, "PostUpgrade", ""},
                executor.now());
  executor.finish(store->update_status(kinds::sandbox(), sandbox)).value();
  restart();
  upgrade_to("next");
  executor.run_for(1min);
  EXPECT_EQ(get(kinds::sandbox(), "box0")->generation(), sandbox.generation());

  place(pod.json(), {"status"}) = ready;
  ASSERT_TRUE(executor.finish(store->update_status(kinds::pod(), pod)));
  executor.run_for(1s);
  EXPECT_EQ(get(operations, "op")->status()["phase"].text(), "Completed");
  EXPECT_EQ(get(kinds::pod(), "box0")->spec()["containers"].at(0)["image"].text(), "next");
}

TEST_F(ChangesTest, AnIdleMemberIsRecycledOnceEachTimeItIsAsked) {
  create_pool(1);
  const std::string name(sandboxes(false).at(0)->name());
  for (int count = 1; count <= 2; ++count) {
    const ObjectPtr pod = get(kinds::pod(), name);
    patch(kinds::sandbox(), name,
          R"(metadata: {annotations: {agents.kruise.io/cleanup-enabled: "true",
        agents.kruise.io/cleanup: "true"}})");
    executor.run_for(1s);
    EXPECT_EQ(get(kinds::sandbox(), name)->status()["recycledCount"].integer(), count);
    EXPECT_NE(get(kinds::pod(), name)->uid(), pod->uid());
  }
}

TEST_F(ChangesTest, RecyclingGoesOnAskingAfterATemplatesReadyCommand) {
  create(with(kruise_object("SandboxSet", "pool", fmt::format("replicas: 1, {}", kPlainTemplate)),
              fmt::format("spec: {{template: {{metadata: {{annotations: {{{}: '{{}}'}}}}}}}}",
                          template_protocol::kAnnotation)));
  executor.run_for(1s);
  const std::string name(sandboxes(false).at(0)->name());
  patch(kinds::sandbox(), name,
        R"(metadata: {annotations: {agents.kruise.io/cleanup-enabled: "true",
      agents.kruise.io/cleanup: "true"}})");
  executor.run_for(2s);
  const auto& questions = node.inits[std::string(get(kinds::pod(), name)->uid())];
  const size_t asked = questions.size();
  executor.run_for(40s);
  ASSERT_EQ(get(kinds::sandbox(), name)->status()["phase"].text(), "Recycling");
  EXPECT_GT(questions.size(), asked);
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

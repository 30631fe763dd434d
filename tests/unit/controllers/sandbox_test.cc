#include "objects/kruise.h"
#include "support/world.h"

namespace sandbar {
namespace {

class SandboxTest : public World {
 protected:
  ObjectPtr start(std::string_view changes = "{}") {
    create(with(kruise_object("Sandbox", "box", kPlainTemplate), changes));
    return settled();
  }
  ObjectPtr settled() {
    executor.run_for(1s);
    return get(kinds::sandbox(), "box");
  }
};

TEST_F(SandboxTest, RunsItsPodAndThenRests) {
  const ObjectPtr box = start();
  const ObjectPtr pod = get(kinds::pod(), "box");
  EXPECT_TRUE(pod->controlled_by(*box));
  EXPECT_EQ(box->status()["phase"].text(), "Running");
  EXPECT_EQ(box->status()["podInfo"]["podUID"].text(), pod->uid());
  EXPECT_TRUE(condition_holds(box->status(), "Ready"));
  EXPECT_EQ(to_json(pod->json()).find(vault.init_secret(*box)), std::string::npos);

  const uint64_t before = writes();
  restart();
  executor.run_for(1h);
  EXPECT_EQ(writes(), before);
}

TEST_F(SandboxTest, ALostPodIsReportedNotReplaced) {
  start();
  remove(kinds::pod(), "box");
  const ObjectPtr box = settled();
  EXPECT_EQ(box->status()["phase"].text(), "Failed");
  EXPECT_EQ(box->status()["message"].text(), "Pod Not Found");
  EXPECT_EQ(get(kinds::pod(), "box"), nullptr);
}

TEST_F(SandboxTest, GoesAtItsShutdownTimeAsLastSetWithAllThatItOwns) {
  start(R"(spec:
  shutdownTime: 2030-01-01T00:01:00Z
  volumeClaimTemplates: [{metadata: {name: data}, spec: {}}]
  template:
    spec: {containers: [{name: main, image: img, volumeMounts: [{name: data, mountPath: /d}]}]})");
  EXPECT_EQ(get(kinds::pod(), "box")->spec()["volumes"].json(),
            yaml("[{name: data, persistentVolumeClaim: {claimName: data-box}}]"));
  patch(kinds::sandbox(), "box", "spec: {shutdownTime: '2030-01-01T00:02:00Z'}");
  executor.run_for(118s);
  EXPECT_NE(get(kinds::volume_claim(), "data-box"), nullptr);
  executor.run_for(2s);
  for (const Kind& kind : kinds::all()) EXPECT_EQ(list(kind).items.size(), 0U) << kind.name;
}

TEST_F(SandboxTest, AFinalizerKeepsNoPodRunning) {
  start("metadata: {finalizers: [agents.kruise.io/sandbox, example.com/audit]}");
  remove(kinds::sandbox(), "box");
  EXPECT_EQ(settled()->metadata()["finalizers"].json(), yaml("[example.com/audit]"));
  EXPECT_EQ(get(kinds::pod(), "box"), nullptr);
}

TEST_F(SandboxTest, SaysThatItsTemplateIsMissingUntilItComes) {
  const ObjectPtr waiting = start("spec: {template: null, templateRef: {name: later}}");
  EXPECT_EQ(find_condition(waiting->status(), "Ready")["reason"].text(), "PodCreateFailed");
  EXPECT_TRUE(waiting->status()["message"].text().ends_with("\"later\" in namespace default"));
  create(kruise_object("SandboxTemplate", "later", kPlainTemplate));
  executor.run_for(5s);
  EXPECT_FALSE(settled()->status()["message"].present());
  EXPECT_TRUE(condition_holds(settled()->status(), "Ready"));
}

TEST_F(SandboxTest, ItsPodFollowsItsTemplatesLabels) {
  start("spec: {template: {metadata: {labels: {old: a}}}}");
  patch(kinds::sandbox(), "box", "spec: {template: {metadata: {labels: {old: null, new: b}}}}");
  settled();
  EXPECT_EQ(list(kinds::pod(), "new=b,!old,agents.kruise.io/created-by").items.size(), 1U);
}

TEST_F(SandboxTest, AnAgentThatRestartsIsToldAgain) {
  start();
  const ObjectPtr pod = get(kinds::pod(), "box");
  const std::string uid(pod->uid());
  ASSERT_EQ(node.inits[uid].size(), 1U);
  node.deaf.insert(uid);
  const Object restarted = with(
      *pod, "status: {containerStatuses: [{name: main, restartCount: 1, state: {running: {}}}]}");
  ASSERT_TRUE(succeeds(executor.finish(store->update_status(kinds::pod(), restarted))));
  EXPECT_FALSE(condition_holds(settled()->status(), "Ready"));
  node.deaf.clear();
  executor.run_for(1min);
  EXPECT_TRUE(condition_holds(settled()->status(), "Ready"));
  ASSERT_EQ(node.inits[uid].size(), 2U);
  EXPECT_EQ(node.inits[uid][0], node.inits[uid][1]);
}

}  // namespace
}  // namespace sandbar

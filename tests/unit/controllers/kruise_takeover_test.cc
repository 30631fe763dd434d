#include "objects/kruise.h"
#include "objects/volume_mounts.h"
#include "support/world.h"

namespace sandbar {
namespace {

// A claimed Sandbox and its running pod, with OpenKruise's envd, as its controller leaves them.
class KruiseTakeover : public World {
 protected:
  KruiseTakeover() {
    replica.reset();
    Object sandbox = kruise_object(
        "Sandbox", "box", fmt::format("runtimes: [{{name: agent-runtime}}], {}", kPlainTemplate));
    sandbox.set_label(kruise::kClaimedLabel, "true");
    sandbox.set_annotation(kruise::kLockAnnotation, "lock");
    sandbox.set_annotation(kruise::kClaimTimeAnnotation, format_time(executor.now()));
    sandbox.set_annotation(kruise::kTokenAnnotation, "theirs");
    sandbox.set_annotation("agents.kruise.io/init-runtime-request",
                           R"({"envVars":{"A":"kept"},"accessToken":"theirs"})");
    const ObjectPtr made = create(sandbox);
    Object left = with(kinds::pod().make(made->key()), R"({
        metadata: {labels: {agents.kruise.io/created-by: sandbox, pod-template-hash: 5d8f7}},
        spec: {initContainers: [{name: runtime, image: envd}], containers: [
          {name: main, image: mirror/img, env: [{name: ENVD_DIR, value: /mnt/envd}]}]}})");
    left.set_controller(*made);
    create(left);
    executor.run_for(1s);
    pod = get(kinds::pod(), "box");
    set_status(kinds::sandbox(),
               fmt::format("{{phase: Running, observedGeneration: 1, updateRevision: 5d8f7, "
                           "podInfo: {{podUID: '{}', podIP: 192.0.2.1}}, conditions: [{{type: "
                           "Ready, status: 'True', reason: PodReady, message: '', "
                           "lastTransitionTime: '{}'}}]}}",
                           pod->uid(), format_time(executor.now())));
  }

  void set_status(const Kind& kind, std::string_view change) {
    const Object changed = with(*get(kind, "box"), fmt::format("status: {}", change));
    executor.finish(store->update_status(kind, changed)).value();
  }
  void take_over() {
    restart();
    executor.run_for(1min);
  }
  bool is_ready() { return condition_holds(get(kinds::sandbox(), "box")->status(), "Ready"); }
  bool is_served() {
    return kruise::state_of(*get(kinds::sandbox(), "box"), executor.now()) ==
           kruise::State::kRunning;
  }
  std::deque<std::string>& requests() { return node.inits[std::string(pod->uid())]; }

  ObjectPtr pod;
};

TEST_F(KruiseTakeover, KeepsThePodWithItsEnvdTokenAndVariables) {
  for (int starts = 0; starts < 2; ++starts) {
    take_over();
    const ObjectPtr now = get(kinds::pod(), "box");
    EXPECT_EQ(now->uid(), pod->uid());
    EXPECT_EQ(now->spec().json(), pod->spec().json());
    EXPECT_EQ(get(kinds::sandbox(), "box")->status()["updateRevision"].text(), "5d8f7");
    EXPECT_TRUE(is_ready());
  }
  ASSERT_FALSE(requests().empty());
  for (const std::string& request : requests()) {
    EXPECT_NE(request.find(R"("accessToken":"theirs")"), std::string::npos) << request;
    EXPECT_NE(request.find(R"("A":"kept")"), std::string::npos) << request;
  }
}

TEST_F(KruiseTakeover, MountsNothingASecondTime) {
  Object mounted = *get(kinds::sandbox(), "box");
  mounted.set_annotation(kMountsAnnotation, R"([{"pvName":"data","mountPath":"/data"}])");
  executor.finish(store->update(kinds::sandbox(), mounted)).value();
  take_over();
  EXPECT_TRUE(is_ready());
  EXPECT_EQ(requests().size(), 1U);
}

TEST_F(KruiseTakeover, NeedsNoAnswerFromAnEnvdUntilItRestarts) {
  node.deaf.emplace(pod->uid());
  take_over();
  EXPECT_TRUE(is_ready());
  set_status(kinds::pod(),
             "{containerStatuses: [{name: main, restartCount: 1, state: {running: {}}}]}");
  executor.run_for(1s);
  EXPECT_FALSE(is_ready());
  node.deaf.clear();
  executor.run_for(1min);
  EXPECT_TRUE(is_ready());
  EXPECT_EQ(requests().size(), 1U);
}

TEST_F(KruiseTakeover, ServesASandboxWhosePodWentUnreadyInBetween) {
  set_status(kinds::pod(), "{conditions: [{type: Ready, status: 'False'}]}");
  take_over();
  EXPECT_FALSE(is_ready());
  EXPECT_TRUE(is_served());
}

}  // namespace
}  // namespace sandbar

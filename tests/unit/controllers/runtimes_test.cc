#include "controllers/kruise/runtimes.h"

#include "controllers/kruise/blueprint.h"
#include "objects/kruise.h"
#include "objects/pod.h"
#include "support/world.h"

namespace sandbar {
namespace {

class RuntimesTest : public World {
 protected:
  void configure(std::string_view runtime, std::string_view recipe) {
    Object config = kinds::config_map().make(
        {settings.system_namespace, std::string(kruise::kInjectionConfig)});
    place(config.json(), {"data", runtime}) = recipe;
    create(config);
  }
  ObjectPtr pod_of(std::string_view changes) {
    create(with(kruise_object("Sandbox", "box", kPlainTemplate), changes));
    executor.run_for(1s);
    return get(kinds::pod(), "box");
  }
  std::string trouble() { return get(kinds::sandbox(), "box")->status()["message"].string(); }
};

constexpr std::string_view kEnvdRecipe = R"({
  "csiSidecar": [{"name": "envd", "image": "theirs"}], "volume": [{"name": "bin", "emptyDir": {}}],
  "mainContainer": {"env": [{"name": "A", "value": "recipe"}, {"name": "B", "value": "recipe"}],
    "volumeMounts": [{"name": "bin", "mountPath": "/mnt/envd"}],
    "lifecycle": {"postStart": {"exec": {"command": ["start"]}}}}})";

TEST_F(RuntimesTest, ARecipeReplacesOurAgentAndKeepsTheUsersHook) {
  configure("agent-runtime", kEnvdRecipe);
  const ObjectPtr pod = pod_of(R"(spec:
  runtimes: [{name: agent-runtime}]
  template: {spec: {containers: [{name: main, image: img, env: [{name: A, value: own}],
    lifecycle: {postStart: {exec: {command: [mine, x]}}}}]}})");
  const JsonView main = pod->spec()["containers"].at(0);
  EXPECT_EQ(main["lifecycle"]["postStart"]["exec"]["command"].json(), yaml("[start, --, mine, x]"));
  EXPECT_EQ(main["env"].json(), yaml("[{name: A, value: own}, {name: B, value: recipe}]"));
  EXPECT_EQ(pod->spec()["initContainers"].at(0)["name"].text(), "envd");
  EXPECT_EQ(pod->annotation(pod::kAgentAnnotation), "");
  EXPECT_EQ(node.inits[std::string(pod->uid())].size(), 1U);
}

TEST_F(RuntimesTest, AnotherRuntimeAddsContainersAndLabels) {
  configure("proxy", R"({"containers": [{"name": "proxy", "image": "p"}], "labels": {"a": "b"}})");
  const ObjectPtr pod = pod_of("spec: {runtimes: [{name: proxy}]}");
  EXPECT_EQ(pod->spec()["containers"].at(1)["name"].text(), "proxy");
  EXPECT_EQ(pod->label("a"), "b");
  EXPECT_EQ(pod->annotation(pod::kAgentAnnotation), "main");
}

TEST_F(RuntimesTest, AMissingRecipeIsNamedUntilItComes) {
  EXPECT_EQ(pod_of("spec: {runtimes: [{name: proxy}]}"), nullptr);
  EXPECT_EQ(trouble(),
            "inject the runtime \"proxy\": the ConfigMap sandbox-injection-config has no such key");
  configure("proxy", "{}");
  executor.run_for(1min);
  EXPECT_EQ(trouble(), "");
  EXPECT_NE(get(kinds::pod(), "box"), nullptr);
}

TEST_F(RuntimesTest, AClashIsNamed) {
  configure("proxy", R"({"containers": [{"name": "main", "image": "p"}]})");
  EXPECT_EQ(pod_of("spec: {runtimes: [{name: proxy}]}"), nullptr);
  EXPECT_NE(trouble().find("has \"main\" already"), std::string::npos) << trouble();
}

TEST_F(RuntimesTest, APodThatIsNotASandboxsHoldsItsName) {
  Object other = kinds::pod().make({"default", "box"});
  create(with(other, "spec: {containers: [{name: main, image: img}]}"));
  EXPECT_FALSE(pod_of("{}")->controller().present());
  EXPECT_EQ(trouble(), "another pod has this sandbox's name");
}

using TakeoverTest = World;

TEST_F(TakeoverTest, KeepsMembersWithOpenKruisesRevisionUntilTheTemplateChanges) {
  replica.reset();
  const ObjectPtr set =
      create(kruise_object("SandboxSet", "pool", fmt::format("replicas: 2, {}", kPlainTemplate)));
  const Object left = with(
      *set,
      "status: {observedGeneration: 1, updateRevision: 5d8f7, replicas: 1, availableReplicas: 1}");
  executor.finish(store->update_status(kinds::sandbox_set(), left)).value();
  Object member = kruise_object("Sandbox", "pool-old", kPlainTemplate);
  member.set_controller(*set);
  member.set_label(kruise::kRevisionLabel, "5d8f7");
  member.set_label(kruise::kClaimedLabel, "false");
  create(member);

  for (int starts = 0; starts < 2; ++starts) {
    restart();
    executor.run_for(1min);
    EXPECT_NE(get(kinds::sandbox(), "pool-old"), nullptr);
    EXPECT_EQ(list(kinds::sandbox(), "agents.kruise.io/template-hash=5d8f7").items.size(), 2U);
  }
  patch(kinds::sandbox_set(), "pool", "spec: {template: {spec: {hostname: new}}}");
  executor.run_for(1min);
  EXPECT_EQ(list(kinds::sandbox(), "agents.kruise.io/template-hash=5d8f7").items.size(), 0U);
  EXPECT_EQ(sandboxes(false).size(), 2U);
}

}  // namespace
}  // namespace sandbar

#include "objects/admission.h"

#include <set>

#include "objects/kruise.h"
#include "objects/vault.h"
#include "support/helpers.h"
#include "support/manifests.h"
#include "support/virtual_executor.h"

namespace sandbar {
namespace {

Result<> admit_any(Object& object, const Object* before = nullptr) {
  return admit(*kinds::of(object).value(), object, before);
}

TEST(Kinds, AreFoundByEveryName) {
  for (const char* name : {"sbx", "Sandbox", "sandboxes", "sandboxes.agents.kruise.io",
                           "sandboxes.v1alpha1.agents.kruise.io"}) {
    EXPECT_EQ(kinds::named(name).value(), &kinds::sandbox()) << name;
  }
  EXPECT_TRUE(fails(kinds::named("sandboxes.example.com"), Code::kNotFound, "the kinds are"));
}

TEST(Admission, FillsInDefaults) {
  Object claim = kruise_object("SandboxClaim", "c", "templateName: pool, replicas: null");
  ASSERT_TRUE(succeeds(admit_any(claim)));
  EXPECT_EQ(claim.spec().json(),
            yaml("{templateName: pool, replicas: 1, claimTimeout: 1m, waitReadyTimeout: 30s, "
                 "ttlAfterCompleted: 60m, createOnNoStock: true, skipInitRuntime: false}"));
}

TEST(Admission, NamesTheFieldThatIsWrong) {
  const Object set =
      kruise_object("SandboxSet", "s", fmt::format("replicas: 1, {}", kPlainTemplate));
  const Object box = kruise_object("Sandbox", "b", kPlainTemplate);
  const Object claim = kruise_object("SandboxClaim", "c", "templateName: pool");
  const auto container = [](std::string_view fields) {
    return fmt::format("spec: {{template: {{spec: {{containers: [{{name: a, image: b, {}}}]}}}}}}",
                       fields);
  };
  const std::tuple<const Object&, std::string, std::string> cases[] = {
      {set, "spec: {replicas: null}", "spec.replicas is required"},
      {set, "spec: {replicas: '1'}", "spec.replicas: must be of type integer, not string"},
      {set, "spec: {replicas: -1}", "spec.replicas: must be from 0"},
      {set, "spec: {replica: 1}", "unknown field \"spec.replica\""},
      {set, "spec: {templateRef: {name: t}}", "cannot both be given"},
      {set, "spec: {template: null}", "spec.template or spec.templateRef is required"},
      {set, "spec: {scaleStrategy: {maxUnavailable: lots}}", "spec.scaleStrategy.maxUnavailable"},
      {set, "spec: {pauseStrategy: {type: Nap}}", "not one of Stop, Hibernate"},
      {set, "spec: {volumeClaimTemplates: [{metadata: {name: v}, spec: {}}]}",
       "no container mounts"},
      {set, "spec: {template: {metadata: {labels: {e2b.agents.kruise.io/x: b}}}}", "reserved"},
      {set, container("comand: [x]"), "unknown field \"spec.template.spec.containers[0].comand\""},
      {set, container("env: [{name: A, value: 1}]"), "env[0].value: must be of type string"},
      {set, container("resources: {limits: {memory: 1GB}}"), "limits.memory: \"1GB\" is not a"},
      {set, container("resources: {limits: {memory: [1]}}"), "limits.memory"},
      {set, container("volumeMounts: [{name: v, mountPath: /v}]"), "not among the volumes"},
      {set, container("resources: {requests: {cpu: 1001m}, limits: {cpu: 1}}"), "more cpu than"},
      {box, "metadata: {name: ../up}", "metadata.name"},
      {box, "metadata: {namespace: a--b}", "metadata.namespace"},
      {box, "metadata: {labels: {a: 'b c'}}", "metadata.labels"},
      {box, "spec: {shutdownTime: tomorrow}", "spec.shutdownTime: \"tomorrow\" is not an RFC 3339"},
      {box, "spec: {pauseStrategy: {type: Hibernate}, persistentContents: [ip]}", "keep the ip"},
      {claim, "spec: {claimTimeout: 10ms}", "spec.claimTimeout: must be at least 1s"},
      {claim, "spec: {ttlAfterCompleted: 1d}", "spec.ttlAfterCompleted"},
      {claim, "spec: {labels: {agents.kruise.io/sandbox-id: x}}", "reserved"},
      {claim, "spec: {labels: {agents.kruise.io/reserved-failed-sandbox: x}}", "reserved"},
      {set, "spec: {scaleStrategy: {maxUnavailable: 0%}}", "no member could start"},
      {claim, "spec: {envVars: {'A=B': c}}", "spec.envVars"},
      {claim, "spec: {inplaceUpdate: {resources: {limits: {gpu: 1}}}}", "only cpu and memory"},
  };
  for (const auto& [valid, patch, message] : cases) {
    Object unchanged = valid;
    ASSERT_TRUE(succeeds(admit_any(unchanged)));
    Object broken = with(valid, patch);
    EXPECT_TRUE(fails(admit_any(broken), Code::kInvalid, message)) << patch;
  }
}

TEST(Admission, RefusesChangesThatCannotTakeEffect) {
  const Object box =
      with(kruise_object("Sandbox", "b", kPlainTemplate), "status: {phase: Running}");
  Object relabelled = with(box, "spec: {template: {metadata: {labels: {a: b}}}}");
  EXPECT_TRUE(succeeds(admit_any(relabelled, &box)));
  Object rebuilt = with(box, "spec: {template: {spec: {hostname: other}}}");
  EXPECT_TRUE(fails(admit_any(rebuilt, &box), Code::kInvalid, "spec.upgradePolicy"));
}

TEST(Admission, ANullInATemplateIsNoChange) {
  Object plain = kruise_object("Sandbox", "b", kPlainTemplate);
  Object generated = kruise_object(
      "Sandbox", "b",
      "template: {spec: {volumes: null, containers: [{name: main, image: img, env: null}]}}");
  ASSERT_TRUE(succeeds(admit_any(generated)));
  EXPECT_EQ(generated.json(), plain.json());
}

TEST(Admission, EncodesASecretsTextAndKeepsItsKeysFitForFiles) {
  Object secret = with(kinds::secret().make({"default", "s"}), "stringData: {a: hi}");
  ASSERT_TRUE(succeeds(admit_any(secret)));
  EXPECT_EQ(secret["data"].json(), yaml("{a: aGk=}"));
  Object escaping = with(secret, "stringData: {../a: hi}");
  EXPECT_TRUE(fails(admit_any(escaping), Code::kInvalid, "../a"));
}

TEST(Kruise, RevisionsIgnoreTheOrderOfFields) {
  EXPECT_EQ(kruise::revision_of(yaml("{a: 1, b: [2]}")),
            kruise::revision_of(yaml("{b: [2], a: 1}")));
  EXPECT_NE(kruise::revision_of(yaml("{a: [1, 2]}")), kruise::revision_of(yaml("{a: [2, 1]}")));
}

TEST(Kruise, PercentagesRoundUp) {
  EXPECT_EQ(kruise::count_or_percent(Json("20%"), 11).value(), 3);
  EXPECT_EQ(kruise::count_or_percent(Json(4), 11).value(), 4);
}

TEST(Vault, ASealOpensOnlyWithItsKeyAndContext) {
  VirtualExecutor executor;
  const std::string sealed = Vault("key").seal(executor, "A=secret", "lock").value();
  EXPECT_EQ(Vault("key").unseal(sealed, "lock").value(), "A=secret");
  EXPECT_TRUE(fails(Vault("other").unseal(sealed, "lock"), Code::kInvalid));
  EXPECT_TRUE(fails(Vault("key").unseal(sealed, "other"), Code::kInvalid));
  EXPECT_TRUE(fails(Vault("key").unseal(sealed.substr(0, 8), "lock"), Code::kInvalid));
}

TEST(Vault, TokensDifferBySandboxClaimAndPurpose) {
  const Vault vault("key");
  const Object box(yaml("metadata: {uid: u, annotations: {sandbar.dev/private-ports: 'true'}}"));
  const std::set<std::string> tokens{
      vault.access_token(box), vault.traffic_token(box), vault.init_secret(box),
      vault.access_token(with(box, "metadata: {uid: v}")),
      vault.access_token(with(box, "metadata: {annotations: {agents.kruise.io/lock: l}}"))};
  EXPECT_EQ(tokens.size(), 5U);
  EXPECT_FALSE(tokens.contains(""));
}

}  // namespace
}  // namespace sandbar

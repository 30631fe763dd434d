#include "controllers/agentsandbox_world.h"

namespace sandbar::agentsandbox {
namespace {

class WarmClaim : public AgentSandboxWorld {
 protected:
  // That each claim is Ready, and controls one Sandbox, which is the one that it reports.
  void expect_one_each(size_t count) {
    std::map<std::string, std::vector<std::string>> owned;
    for (const ObjectPtr& sandbox : list(sandbox_kind()).items) {
      owned[sandbox->controller()["uid"].string()].emplace_back(sandbox->name());
    }
    const Listing claims = list(claim_kind());
    EXPECT_EQ(claims.items.size(), count);
    for (const ObjectPtr& claim : claims.items) {
      EXPECT_TRUE(condition_holds(claim->status(), "Ready")) << to_json(claim->json());
      EXPECT_EQ(owned[std::string(claim->uid())],
                std::vector{claim->status()["sandbox"]["name"].string()});
    }
  }
  std::string variable(const std::string& claim, std::string_view name) {
    const ObjectPtr pod = get(kinds::pod(), std::string(sandbox_of(claim)->name()));
    return find_named(pod->spec()["containers"].at(0)["env"], name)["value"].string();
  }
};

TEST_F(WarmClaim, IsReadyAfterThreeWritesAndNoReads) {
  warm(2);
  leader->remote.writes.clear();
  leader->remote.reads = 0;
  const ObjectPtr claim = create_and_settle(
      with(claim_of("mine", "additionalPodMetadata: {labels: {sandbox.users.io/team: a}}"),
           "metadata: {labels: {agents.x-k8s.io/created-by: python-client}}"),
      0s);
  EXPECT_EQ(condition(claim_kind(), "mine"), "True DependenciesReady: Pod is Ready");
  EXPECT_EQ(leader->remote.writes,
            (std::vector<std::string>{"update sandboxclaims", "update sandboxes",
                                      "status sandboxclaims"}));
  EXPECT_EQ(leader->remote.reads, 0);
  EXPECT_EQ(claim->status()["sandbox"]["podIPs"].json(), yaml("[192.0.2.1]"));

  settle();
  EXPECT_EQ(members().size(), 2);
  const ObjectPtr sandbox = sandbox_of("mine");
  EXPECT_EQ(sandbox->label(kLaunchLabel), "warm");
  const ObjectPtr pod = get(kinds::pod(), std::string(sandbox->name()));
  EXPECT_EQ(pod->label("sandbox.users.io/team"), "a");
  EXPECT_EQ(pod->label(kCreatedByLabel), "python-client");
  EXPECT_EQ(pod->label(kClaimLabel), claim->uid());
  EXPECT_EQ(pod->label(kPoolLabel), "");
  EXPECT_EQ(pod->annotation(kEvictableAnnotation), "");
  patch(claim_kind(), "mine", "spec: {additionalPodMetadata: null}");
  settle();
  EXPECT_EQ(get(kinds::pod(), std::string(pod->name()))->label("sandbox.users.io/team"), "");
}

TEST_F(WarmClaim, IsAnsweredBeforeItsRefillHoweverSlowTheStore) {
  warm(1);
  leader->remote.most_latency = 100ms;
  for (int round = 0; round < 10; ++round) {
    auto& made = leader->remote.writes;
    made.clear();
    create_and_settle(claim_of(fmt::format("c{}", round)), 5s);
    EXPECT_EQ(made.at(2), "status sandboxclaims");
    EXPECT_EQ(members().size(), 1);
  }
}

TEST_F(WarmClaim, InARushAllAreAnsweredBeforeAnyRefill) {
  constexpr int kClaims = 80;
  warm(kClaims);
  leader->remote.most_latency = 100ms;
  auto& made = leader->remote.writes;
  made.clear();
  for (int claim = 0; claim < kClaims; ++claim) create(claim_of(fmt::format("c{}", claim)));
  settle(1min);
  EXPECT_EQ(std::count(made.begin(), made.begin() + ptrdiff_t{3} * kClaims, "status sandboxclaims"),
            kClaims);
  expect_one_each(kClaims);
  EXPECT_EQ(members().size(), kClaims);
}

TEST_F(WarmClaim, BindsExactlyOneWithTwoLeadersStaleCachesAndCrashes) {
  warm(4);
  std::mt19937 random(7);
  std::array<std::unique_ptr<Leader>, 2> leaders;
  leader.reset();
  constexpr size_t kClaims = 60;
  for (size_t made = 0; made < kClaims; ++made) {
    for (auto& one : leaders) {
      if (one && random() % 8 != 0) continue;
      one.reset();
      one = std::make_unique<Leader>(*this, random());
      one->remote.most_latency = 20ms;
      one->remote.most_lag = random() % 2 == 0 ? 30ms : 3s;
    }
    create(claim_of(fmt::format("c{}", made)));
    settle(random() % 4 == 0 ? 400ms : 25ms);
  }
  settle(2min);
  expect_one_each(kClaims);
  EXPECT_GT(list(sandbox_kind(), "agents.x-k8s.io/launch-type=warm,agents.x-k8s.io/claim-uid")
                .items.size(),
            10);
  EXPECT_GT(list(sandbox_kind(), "agents.x-k8s.io/launch-type=cold").items.size(), 0);
  EXPECT_EQ(members().size(), 4);
}

TEST_F(WarmClaim, PassesOverMembersThatItsCacheWronglyShowsAsFree) {
  warm(3);
  leader->remote.stalled.insert(&sandbox_kind());
  const auto stock = members();
  remove(sandbox_kind(), std::string(stock[0]->name()));
  set_status(sandbox_kind(), std::string(stock[1]->name()), "conditions: null");
  create_and_settle(claim_of("mine"), 100ms);
  EXPECT_EQ(sandbox_of("mine")->uid(), stock[2]->uid());
  expect_one_each(1);
}

TEST_F(WarmClaim, WaitsBrieflyForAStartingMemberAndTakesNoneThatIsUnready) {
  node.start_time = 1500ms;
  warm(1);
  create_and_settle(claim_of("patient"));
  EXPECT_EQ(sandbox_of("patient")->label(kLaunchLabel), "warm");
  node.start_time = 1min;
  patch(pool_kind(), "pool", "spec: {replicas: 0}");
  settle();
  patch(pool_kind(), "pool", "spec: {replicas: 1}");
  settle();
  create_and_settle(claim_of("cold"), 3s);
  EXPECT_EQ(sandbox_of("cold")->name(), "cold");
  EXPECT_EQ(sandbox_of("cold")->label(kLaunchLabel), "cold");
}

TEST_F(WarmClaim, GetsAFreshSandboxForOneThatDisappears) {
  warm(1);
  create_and_settle(claim_of("mine"));
  const ObjectPtr first = sandbox_of("mine");
  remove(sandbox_kind(), std::string(first->name()));
  settle();
  expect_one_each(1);
  EXPECT_NE(sandbox_of("mine")->uid(), first->uid());
}

TEST_F(WarmClaim, WaitsForItsPoolAndTemplateButNotForAStaleCache) {
  create_and_settle(claim_of("early"));
  EXPECT_EQ(condition(claim_kind(), "early"),
            "False WarmPoolNotFound: SandboxWarmPool \"pool\" not found");
  create_and_settle(made(pool_kind(), "pool", "spec: {sandboxTemplateRef: {name: tpl}}"));
  EXPECT_EQ(condition(claim_kind(), "early"),
            "False TemplateNotFound: SandboxTemplate \"tpl\" not found");
  create_and_settle(running(template_kind(), "tpl"));
  expect_one_each(1);

  leader->remote.stalled = {&pool_kind(), &template_kind()};
  create(running(template_kind(), "new"));
  create(made(pool_kind(), "new", "spec: {sandboxTemplateRef: {name: new}}"));
  create_and_settle(claim_of("prompt", "warmPoolRef: {name: new}"));
  expect_one_each(2);
}

TEST_F(WarmClaim, ThatIsRefusedTouchesNothing) {
  warm(1, fmt::format(R"({}, envVarsInjectionPolicy: Allowed, volumeClaimTemplatesPolicy: Allowed,
      podTemplate: {{metadata: {{labels: {{sandbox.users.io/fixed: a}}}}, spec: {{containers: [
        {{name: main, image: img, env: [{{name: A, value: a}}]}},
        {{name: side, image: img, envFrom: [{{prefix: P}}]}}]}}}})",
                      kVolume));
  create(running(template_kind(), "strict"));
  create(made(pool_kind(), "strict", "spec: {replicas: 0, sandboxTemplateRef: {name: strict}}"));
  create_and_settle(running(sandbox_kind(), "c0"));
  const std::array<std::array<const char*, 3>, 14> cases{{
      {"", "ReconcilerError", "is not controlled by claim"},
      {"additionalPodMetadata: {labels: {app: a}}", "InvalidMetadata", "allowlist"},
      {"additionalPodMetadata: {labels: {evilsandbox.users.io/a: a}}", "InvalidMetadata",
       "allowlist"},
      {"additionalPodMetadata: {labels: {sandbox.users.io/a: '?'}}", "InvalidMetadata", "\"?\""},
      {"additionalPodMetadata: {labels: {sandbox.users.io/fixed: b}}", "InvalidMetadata",
       "conflict"},
      {"additionalPodMetadata: {annotations: {x.k8s.io/a: a}}", "InvalidMetadata", "restricted"},
      {"additionalPodMetadata: {annotations: {sandbar.dev/agent: main}}", "InvalidMetadata",
       "restricted"},
      {"env: [{name: A, value: b}]", "EnvVarsInjectionRejected", "override"},
      {"env: [{name: B, value: b, containerName: side}]", "EnvVarsInjectionRejected", "EnvFrom"},
      {"env: [{name: B, value: b, containerName: x}]", "EnvVarsInjectionRejected", "not found"},
      {"warmPoolRef: {name: strict}, env: [{name: B, value: b}]", "EnvVarsInjectionRejected",
       "policy"},
      {"volumeClaimTemplates: [{spec: {}}]", "VolumeClaimTemplatesError", "is empty"},
      {"volumeClaimTemplates: [{metadata: {name: data}, spec: {}}]", "VolumeClaimTemplatesError",
       "override"},
      {"warmPoolRef: {name: strict}, volumeClaimTemplates: [{metadata: {name: v}, spec: {}}]",
       "VolumeClaimTemplatesError", "disallowed"},
  }};
  int number = 0;
  for (const auto& [spec, reason, message] : cases) {
    const std::string name = fmt::format("c{}", number++);
    leader->remote.writes.clear();
    create_and_settle(claim_of(name, spec), 5min);
    EXPECT_TRUE(says(condition(claim_kind(), name), fmt::format("False {}:", reason))) << spec;
    EXPECT_TRUE(says(condition(claim_kind(), name), message)) << spec;
    EXPECT_EQ(leader->remote.writes, std::vector<std::string>{"status sandboxclaims"}) << spec;
  }
}

TEST_F(WarmClaim, StartsColdForItsOwnVariablesOrVolumes) {
  warm(1,
       fmt::format(R"({}, envVarsInjectionPolicy: Overrides, volumeClaimTemplatesPolicy: Overrides,
      podTemplate: {{spec: {{containers: [{{name: main, image: img, env: [{{name: A, value: a}}]}}]}}}})",
                   kVolume));
  create(claim_of("env", "env: [{name: A, value: mine}, {name: B, value: b}]"));
  create_and_settle(claim_of("disk", R"(volumeClaimTemplates: [
      {metadata: {name: data}, spec: {storageClassName: fast}}, {metadata: {name: more}, spec: {}}])"));
  expect_one_each(2);
  EXPECT_EQ(sandbox_of("env")->name(), "env");
  EXPECT_EQ(variable("env", "A") + variable("env", "B"), "mineb");
  EXPECT_EQ(get(kinds::volume_claim(), "data-disk")->spec()["storageClassName"].text(), "fast");
  EXPECT_TRUE(get(kinds::volume_claim(), "more-disk"));
  patch(claim_kind(), "env", "spec: {env: [{name: A, value: later}]}");
  settle();
  EXPECT_TRUE(says(condition(claim_kind(), "env", "sandbar.dev/Trouble"), "NotApplied: spec.env"));
}

TEST_F(WarmClaim, HandsItsVariablesToAWarmMemberIfTheTemplateAsks) {
  warm(2,
       "envVarsInjectionPolicy: Allowed, podTemplate: {metadata: {annotations: "
       "{sandbar.dev/warm-env: 'true'}}}");
  leader->remote.writes.clear();
  create_and_settle(claim_of("mine", "env: [{name: KEY, value: secret}]"), 0s);
  expect_one_each(1);
  EXPECT_EQ(leader->remote.writes.size(), 3);
  const std::string name(sandbox_of("mine")->name());
  const auto& told = node.inits[std::string(get(kinds::pod(), name)->uid())];
  settle();
  ASSERT_EQ(told.size(), 1);
  EXPECT_TRUE(says(told[0], R"("envVars":{"KEY":"secret"})"));
  EXPECT_TRUE(says(told[0], "accessToken"));

  set_status(kinds::pod(), name,
             "containerStatuses: [{name: main, restartCount: 1, state: {running: {}}}]");
  settle();
  EXPECT_EQ(told.size(), 2);
  remove(kinds::pod(), name);
  settle();
  EXPECT_EQ(variable("mine", "KEY"), "secret");

  create_and_settle(claim_of("expands", "env: [{name: KEY, value: $(OTHER)}]"));
  EXPECT_EQ(sandbox_of("expands")->label(kLaunchLabel), "cold");
  for (const ObjectPtr& pod : list(kinds::pod()).items) node.deaf.emplace(pod->uid());
  create_and_settle(claim_of("unheard", "env: [{name: KEY, value: secret}]"));
  EXPECT_TRUE(says(condition(claim_kind(), "unheard"), "False ReconcilerError"));
}

TEST_F(WarmClaim, OfV1alpha1NeedsNoShadowPool) {
  warm(1);
  const auto create_alpha = [this](const char* name, const char* spec) {
    return create_and_settle(made(
        claim_kind(), name,
        fmt::format("{{apiVersion: extensions.agents.x-k8s.io/v1alpha1, spec: {{{}}}}}", spec)));
  };
  create_alpha("any", "sandboxTemplateRef: {name: tpl}");
  create_alpha("no", "sandboxTemplateRef: {name: tpl}, warmpool: none");
  expect_one_each(2);
  EXPECT_EQ(sandbox_of("any")->label(kLaunchLabel), "warm");
  EXPECT_EQ(sandbox_of("no")->label(kLaunchLabel), "cold");
  create_alpha("lost", "sandboxTemplateRef: {name: other}");
  EXPECT_TRUE(says(condition(claim_kind(), "lost"), "TemplateNotFound: SandboxTemplate \"other\""));
}

TEST_F(WarmClaim, EndsByItsLifecycle) {
  warm(0, kVolume);
  for (const char* policy : {"Retain", "Delete", "DeleteForeground"}) {
    create(claim_of(
        to_lower(policy),
        fmt::format("lifecycle: {{shutdownTime: '{}', shutdownPolicy: {}}}", in(1min), policy)));
  }
  create_and_settle(claim_of("done", "lifecycle: {ttlSecondsAfterFinished: 100}"));
  set_status(kinds::pod(), "done", "phase: Succeeded");
  node.start_time = 10s;  // Pods take as long to stop.
  settle(61s);
  EXPECT_TRUE(says(condition(claim_kind(), "retain"), "False ClaimExpired"));
  EXPECT_FALSE(get(sandbox_kind(), "retain"));
  EXPECT_FALSE(get(claim_kind(), "delete"));
  EXPECT_TRUE(get(claim_kind(), "deleteforeground")->deleting());
  EXPECT_TRUE(says(condition(claim_kind(), "done", "Finished"), "True PodSucceeded"));
  settle(15s);
  EXPECT_FALSE(get(claim_kind(), "deleteforeground"));
  EXPECT_EQ(uids(sandbox_kind()).size(), 1);
  settle(30s);
  EXPECT_TRUE(says(condition(claim_kind(), "done"), "False ClaimExpired"));
  EXPECT_TRUE(uids(sandbox_kind()).empty() && uids(kinds::volume_claim()).empty());
}

}  // namespace
}  // namespace sandbar::agentsandbox

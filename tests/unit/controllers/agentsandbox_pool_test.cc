#include "controllers/agentsandbox_world.h"
#include "controllers/pods.h"

namespace sandbar::agentsandbox {
namespace {

using WarmPool = AgentSandboxWorld;

TEST_F(WarmPool, Of500FillsWithExactly500CreatesHoweverLateItsWatch) {
  leader->remote.most_latency = 5ms;
  leader->remote.most_lag = 2s;
  warm(500);
  settle(1min);
  EXPECT_EQ(std::ranges::count(leader->remote.writes, "create sandboxes"), 500);
  EXPECT_EQ(std::ranges::count(leader->remote.writes, "remove sandboxes"), 0);
  EXPECT_EQ(get(pool_kind(), "pool")->status()["readyReplicas"].integer(), 500);
}

TEST_F(WarmPool, WaitsForItsTemplateAndGivesMembersSecureDefaults) {
  create_and_settle(made(pool_kind(), "pool", "spec: {sandboxTemplateRef: {name: tpl}}"));
  EXPECT_TRUE(members().empty());
  create_and_settle(running(template_kind(), "tpl"));
  const ObjectPtr pod = list(kinds::pod()).items.at(0);
  EXPECT_EQ(pod->label(kPoolLabel), name_hash("pool"));
  EXPECT_EQ(pod->label(kTemplateLabel), name_hash("tpl"));
  EXPECT_EQ(pod->annotation(kEvictableAnnotation), "true");
  EXPECT_FALSE(pod->spec()["automountServiceAccountToken"].flag(true));
  EXPECT_EQ(pod->spec()["dnsConfig"]["nameservers"].json(), yaml("[8.8.8.8, 1.1.1.1]"));
}

TEST_F(WarmPool, ShedsTheUnreadyAndThenTheNewest) {
  warm(1);
  const auto oldest = uids(sandbox_kind());
  patch(pool_kind(), "pool", "spec: {replicas: 2}");
  settle();
  const auto ready = uids(sandbox_kind());
  node.start_time = 1min;
  for (const auto& [replicas, left] : {std::pair(4, ready), {2, ready}, {1, oldest}}) {
    patch(pool_kind(), "pool", fmt::format("spec: {{replicas: {}}}", replicas));
    settle();
    EXPECT_EQ(members().size(), replicas);
    EXPECT_TRUE(std::ranges::includes(uids(sandbox_kind()), left));
  }
}

TEST_F(WarmPool, FollowsItsTemplateByItsStrategy) {
  warm(2);
  const auto first = uids(sandbox_kind());
  patch(template_kind(), "tpl",
        "spec: {podTemplate: {spec: {containers: [{name: main, image: new}]}}}");
  settle();
  EXPECT_EQ(uids(sandbox_kind()), first);
  create_and_settle(claim_of("old"));
  EXPECT_TRUE(first.contains(std::string(sandbox_of("old")->uid())));

  patch(pool_kind(), "pool", "spec: {updateStrategy: {type: Recreate}}");
  settle();
  ASSERT_EQ(members().size(), 2);
  for (const ObjectPtr& member : members()) {
    EXPECT_EQ(member->spec()["podTemplate"]["spec"]["containers"].at(0)["image"].text(), "new");
  }
  const auto second = uids(sandbox_kind());
  patch(template_kind(), "tpl", "spec: {podTemplate: {metadata: {labels: {a: b}}}}");
  settle();
  EXPECT_EQ(uids(sandbox_kind()), second);
}

TEST_F(WarmPool, ReplacesAStuckMemberAfterItsGrace) {
  warm(1, "", "unready");
  const auto first = uids(sandbox_kind());
  settle(4min);
  EXPECT_EQ(uids(sandbox_kind()), first);
  settle(2min);
  EXPECT_EQ(members().size(), 1);
  EXPECT_NE(uids(sandbox_kind()), first);
}

TEST_F(WarmPool, KeepsAMemberThatWaitsForAnImageOrANode) {
  warm(2, "", "missing");
  const auto first = uids(sandbox_kind());
  const std::string pulling(members().at(0)->name());
  set_status(kinds::pod(), pulling,
             "containerStatuses: [{name: main, state: {waiting: {reason: ContainerCreating}}}]");
  set_status(kinds::pod(), std::string(members().at(1)->name()), R"({containerStatuses: null,
      conditions: [{type: PodScheduled, status: 'False', reason: Unschedulable}]})");
  settle(1h);
  set_status(kinds::pod(), pulling,
             fmt::format("{{phase: Running, containerStatuses: [{{name: main, state: {{running: "
                         "{{startedAt: '{}'}}}}}}]}}",
                         in(0s)));
  settle(4min);
  EXPECT_EQ(uids(sandbox_kind()), first);

  patch(template_kind(), "tpl",
        "spec: {podTemplate: {spec: {containers: [{name: main, image: img}]}}}");
  settle(2min);
  EXPECT_EQ(get(pool_kind(), "pool")->status()["readyReplicas"].integer(), 2);
}

TEST_F(WarmPool, ReplacesMembersThatKeepDyingEverMoreSlowly) {
  warm(1, "", "crashing");
  settle(10min);
  const auto creates = std::ranges::count(leader->remote.writes, "create sandboxes");
  EXPECT_GT(creates, 10);
  EXPECT_LT(creates, 60);
}

TEST_F(WarmPool, AdoptsAnOrphanThatIsCurrent) {
  warm(2);
  const auto before = members();
  leader.reset();
  for (const ObjectPtr& member : before) {
    patch(sandbox_kind(), std::string(member->name()), "metadata: {ownerReferences: null}");
  }
  patch(sandbox_kind(), std::string(before[1]->name()), "spec: {service: true}");
  leader = std::make_unique<Leader>(*this, 2);
  settle();
  EXPECT_TRUE(is_pooled(*get(sandbox_kind(), std::string(before[0]->name()))));
  EXPECT_FALSE(get(sandbox_kind(), std::string(before[1]->name())));
  EXPECT_EQ(members().size(), 2);
}

TEST(AwaitsImage, GoesByTheContainerWhoseTurnItIs) {
  const auto awaits = [](std::string_view init, std::string_view reason) {
    return awaits_image(Object(yaml(fmt::format(
        "{{spec: {{initContainers: [{{name: side, restartPolicy: Always}}]}}, status: {{"
        "initContainerStatuses: [{}], containerStatuses: [{{state: {{waiting: {{reason: "
        "{}}}}}}}]}}}}",
        init, reason))));
  };
  EXPECT_TRUE(awaits("", "ImagePullBackOff"));
  EXPECT_FALSE(awaits("", "CrashLoopBackOff"));
  EXPECT_TRUE(awaits("{name: once, ready: true}, {name: side, started: true}", "PodInitializing"));
  EXPECT_FALSE(awaits("{name: once, started: true, state: {running: {}}}", "PodInitializing"));
}

// Go's types have added, dropped and respelt fields, and the hashes are of its own JSON.
TEST_F(WarmPool, TakesOverWhatUpstreamLeftWithNoPodReplaced) {
  leader.reset();
  const ObjectPtr source = create(running(template_kind(), "tpl", R"(podTemplate: {spec: {
      hostNetwork: false, containers: [{name: main, image: img, env: [{name: A, value: ""}],
        ports: [{containerPort: 80}], resources: {limits: {cpu: 0.5, memory: 1024Mi}}},
        {name: side, image: img}]}})"));
  const ObjectPtr pool = create(made(
      pool_kind(), "pool",
      "spec: {replicas: 1, sandboxTemplateRef: {name: tpl}, updateStrategy: {type: Recreate}}"));
  Object claim = claim_of("claim");
  claim.set_label(kAssignedAnnotation, "pool-taken");
  const ObjectPtr bound = create(claim);
  const ObjectPtr cold = create(claim_of("cold"));
  for (const auto& [name, owner] :
       {std::pair("pool-spare", pool), {"pool-taken", bound}, {"cold", cold}}) {
    Object sandbox = running(sandbox_kind(), name, R"(podTemplate: {spec: {
        automountServiceAccountToken: false, dnsPolicy: None,
        dnsConfig: {nameservers: [8.8.8.8, 1.1.1.1]},
        containers: [{name: main, image: img, env: [{name: A}],
          ports: [{containerPort: 80, protocol: TCP}], resources: {limits: {cpu: 500m, memory: 1Gi}}},
          {name: side, image: img, resources: {}}]}})");
    sandbox.set_controller(*owner);
    sandbox.set_label(kTemplateLabel, name_hash("tpl"));
    if (owner == pool) sandbox.set_label(kPoolLabel, name_hash("pool"));
    if (owner == pool) sandbox.set_label(kRevisionLabel, "0badf00d");
    const std::string pod_name = owner == bound ? "older-pod" : name;
    sandbox.set_annotation(kPodNameAnnotation, pod_name);
    Object pod = kinds::pod().make({"default", pod_name});
    place(pod.json(), {"spec"}) = sandbox.spec()["podTemplate"]["spec"].json();
    pod.set_controller(*create(sandbox));
    if (owner != bound) pod.set_label(kNameHashLabel, name_hash(name));
    create(pod);
  }
  Object policy = made(network_policy_kind(), "tpl-network-policy", "spec: {}");
  policy.set_controller(*source);
  create_and_settle(policy);
  const std::array before{uids(kinds::pod()), uids(sandbox_kind()), uids(network_policy_kind())};

  leader = std::make_unique<Leader>(*this, 2);
  settle(1h);
  EXPECT_EQ((std::array{uids(kinds::pod()), uids(sandbox_kind()), uids(network_policy_kind())}),
            before);
  EXPECT_EQ(sandbox_of("claim")->name(), "pool-taken");
  EXPECT_TRUE(says(condition(claim_kind(), "claim"), "True"));
  EXPECT_TRUE(says(condition(claim_kind(), "cold"), "True"));
  EXPECT_TRUE(get(network_policy_kind(), "tpl-network-policy")->spec()["ingress"].present());
  create_and_settle(claim_of("next"));
  EXPECT_EQ(sandbox_of("next")->name(), "pool-spare");
}

}  // namespace
}  // namespace sandbar::agentsandbox

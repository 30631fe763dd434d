#include "controllers/agentsandbox_world.h"

namespace sandbar::agentsandbox {
namespace {

using AgentSandbox = AgentSandboxWorld;

TEST_F(AgentSandbox, GetsAPodAServiceAndVolumes) {
  const ObjectPtr box = create_and_settle(with(running(sandbox_kind(), "box", kVolume), R"(
    spec:
      service: true
      podTemplate:
        spec:
          volumes: [{name: data, emptyDir: {}}]
          initContainers:
            - {name: once, image: i, ports: [{containerPort: 1}]}
            - {name: side, image: i, restartPolicy: Always, ports: [{containerPort: 9, name: web}]}
          containers:
            - name: main
              image: img
              ports: [{containerPort: 80, name: web}, {containerPort: 53, protocol: UDP},
                      {containerPort: 80}])"));
  EXPECT_EQ(condition(sandbox_kind(), "box"),
            "True DependenciesReady: Pod is Ready; Service Exists");
  EXPECT_EQ(condition(sandbox_kind(), "box", "Suspended"),
            "False NotSuspended: Sandbox is not suspended");
  EXPECT_EQ(box->status()["serviceFQDN"].text(), "box.default.svc.cluster.local");
  EXPECT_EQ(box->status()["podIPs"].json(), yaml("[192.0.2.1]"));
  EXPECT_EQ(box->annotation(kPodNameAnnotation), "box");
  EXPECT_TRUE(get(kinds::volume_claim(), "data-box")->controlled_by(*box));
  EXPECT_EQ(get(kinds::pod(), "box")->spec()["volumes"].json(),
            yaml("[{name: data, persistentVolumeClaim: {claimName: data-box}}]"));
  const ObjectPtr service = get(service_kind(), "box");
  EXPECT_EQ(service->spec()["selector"][kNameHashLabel].text(), name_hash("box"));
  EXPECT_EQ(service->spec()["ports"].json(), yaml(R"([
      {name: p-9-tcp, protocol: TCP, port: 9, targetPort: 9},
      {name: p-53-udp, protocol: UDP, port: 53, targetPort: 53},
      {name: web, protocol: TCP, port: 80, targetPort: 80}])"));

  const uint64_t at_rest = writes();
  leader = std::make_unique<Leader>(*this, 2);
  settle(1h);
  EXPECT_EQ(writes(), at_rest);
  patch(sandbox_kind(), "box", "spec: {service: null}");
  settle();
  EXPECT_TRUE(get(service_kind(), "box"));
  patch(sandbox_kind(), "box", "spec: {service: false}");
  settle();
  EXPECT_FALSE(get(service_kind(), "box"));
  EXPECT_EQ(condition(sandbox_kind(), "box"), "True DependenciesReady: Pod is Ready");
}

TEST_F(AgentSandbox, ScalesToZeroAndBackOnTheSameVolume) {
  create_and_settle(running(sandbox_kind(), "box", kVolume));
  const auto volumes = uids(kinds::volume_claim());
  patch(sandbox_kind(), "box", "spec: {operatingMode: Suspended}");
  settle(1ms);
  EXPECT_EQ(condition(sandbox_kind(), "box"), "False SandboxSuspended: Sandbox is suspending");
  settle();
  EXPECT_FALSE(get(kinds::pod(), "box"));
  EXPECT_TRUE(says(condition(sandbox_kind(), "box", "Suspended"), "True PodTerminated"));
  EXPECT_EQ(condition(sandbox_kind(), "box", "PodScheduled"), "absent");
  EXPECT_EQ(get(sandbox_kind(), "box")->annotation(kPodNameAnnotation), "");
  patch(sandbox_kind(), "box", "spec: {operatingMode: Running}");
  settle();
  EXPECT_TRUE(says(condition(sandbox_kind(), "box"), "True"));
  EXPECT_EQ(uids(kinds::volume_claim()), volumes);
}

TEST_F(AgentSandbox, ReplacesADeletedPodButNotAFinishedOne) {
  create_and_settle(running(sandbox_kind(), "box"));
  const auto first = uids(kinds::pod());
  remove(kinds::pod(), "box");
  settle();
  const auto second = uids(kinds::pod());
  EXPECT_EQ(second.size(), 1);
  EXPECT_NE(second, first);
  set_status(kinds::pod(), "box", "{phase: Failed, reason: Evicted}");
  settle(1h);
  EXPECT_EQ(uids(kinds::pod()), second);
  EXPECT_EQ(condition(sandbox_kind(), "box", "Finished"), "True PodFailed: Pod failed");
}

TEST_F(AgentSandbox, ReplacesAnEvictedPodIfAsked) {
  create_and_settle(with(running(sandbox_kind(), "box", kVolume),
                         "metadata: {annotations: {sandbar.dev/recreate-evicted: 'true'}}"));
  const auto first = uids(kinds::pod());
  const auto volumes = uids(kinds::volume_claim());
  set_status(kinds::pod(), "box", "{phase: Failed, reason: Evicted}");
  settle();
  EXPECT_EQ(condition(sandbox_kind(), "box", "Finished"), "absent");
  EXPECT_TRUE(says(condition(sandbox_kind(), "box"), "False DependenciesNotReady"));
  settle(10s);
  EXPECT_TRUE(says(condition(sandbox_kind(), "box"), "True"));
  EXPECT_NE(uids(kinds::pod()), first);
  EXPECT_EQ(uids(kinds::volume_claim()), volumes);
  set_status(kinds::pod(), "box", "{phase: Failed}");
  settle(1min);
  EXPECT_EQ(condition(sandbox_kind(), "box"), "False PodFailed: Pod failed");
}

TEST_F(AgentSandbox, KeepsThePodsMetadataInStep) {
  create_and_settle(running(sandbox_kind(), "box", R"(podTemplate: {metadata: {
      labels: {a: x, b: x, agents.x-k8s.io/sandbox-template-ref-hash: forged}, annotations: {c: x}}})"));
  patch(kinds::pod(), "box", "metadata: {labels: {theirs: x}}");
  patch(sandbox_kind(), "box",
        "spec: {podTemplate: {metadata: {labels: {a: null, b: z}, annotations: null}}}");
  settle();
  const ObjectPtr pod = get(kinds::pod(), "box");
  EXPECT_EQ(
      pod->metadata()["labels"].string_map(),
      (StringMap{{"b", "z"}, {"theirs", "x"}, {std::string(kNameHashLabel), name_hash("box")}}));
  EXPECT_EQ(pod->annotation("c"), "");
  EXPECT_EQ(pod->annotation("agents.x-k8s.io/propagated-labels"), "b");
}

TEST_F(AgentSandbox, ExpiresByItsPolicyAndCanBeRevived) {
  const auto spec = fmt::format("service: true, shutdownTime: '{}', {}", in(1min), kVolume);
  create(running(sandbox_kind(), "kept", spec));
  create_and_settle(running(sandbox_kind(), "gone", spec + ", shutdownPolicy: Delete"), 58s);
  EXPECT_EQ(uids(kinds::pod()).size(), 2);
  settle(3s);
  EXPECT_EQ(condition(sandbox_kind(), "kept"), "False SandboxExpired: Sandbox has expired");
  EXPECT_EQ(get(sandbox_kind(), "kept")->status().fields().size(), 1);
  EXPECT_FALSE(get(sandbox_kind(), "gone"));
  EXPECT_TRUE(uids(kinds::pod()).empty() && uids(service_kind()).empty());
  EXPECT_EQ(uids(kinds::volume_claim()).size(), 1);
  patch(sandbox_kind(), "kept", fmt::format("spec: {{shutdownTime: '{}'}}", in(1h)));
  settle();
  EXPECT_TRUE(says(condition(sandbox_kind(), "kept"), "True"));
}

TEST_F(AgentSandbox, TouchesNothingThatIsAnothers) {
  const ObjectPtr owner = create(kinds::config_map().make({"default", "owner"}));
  const std::tuple<const Kind*, const char*, const char*, const char*> cases[] = {
      {&kinds::pod(), "a", "spec: {containers: [{name: c, image: i}]}", "pod \"a\""},
      {&service_kind(), "b", "spec: {clusterIP: None}", "service \"b\""},
      {&kinds::volume_claim(), "data-c", "spec: {}", "PVC \"data-c\""},
  };
  for (const auto& [kind, name, fields, noun] : cases) {
    const std::string box(1, std::string_view(name).back());
    Object theirs = made(*kind, name, fields);
    theirs.set_controller(*owner);
    const uint64_t version = create_and_settle(theirs)->version();
    create_and_settle(running(sandbox_kind(), box, fmt::format("service: true, {}", kVolume)));
    EXPECT_TRUE(says(
        condition(sandbox_kind(), box),
        fmt::format("False ReconcilerError: Error seen: {} is owned by ConfigMap/owner", noun)));
    EXPECT_EQ(get(*kind, name)->version(), version);

    patch(*kind, name, "metadata: {ownerReferences: null}");
    settle(1min);
    EXPECT_TRUE(says(condition(sandbox_kind(), box), "cannot adopt unowned"));
    patch(*kind, name, "metadata: {labels: {agents.x-k8s.io/adoptable: 'true'}}");
    settle(1min);
    EXPECT_TRUE(says(condition(sandbox_kind(), box), "True"));
    EXPECT_TRUE(get(*kind, name)->controlled_by(*get(sandbox_kind(), box)));
  }
}

TEST_F(AgentSandbox, NeitherSuspendsNorPicksAPodThatIsNotPlainlyItsOwn) {
  const Object pod = made(kinds::pod(), "box", "spec: {containers: [{name: c, image: i}]}");
  create(pod);
  create_and_settle(running(sandbox_kind(), "box", "operatingMode: Suspended"));
  EXPECT_TRUE(says(condition(sandbox_kind(), "box", "Suspended"), "False PodNotOwned"));
  EXPECT_FALSE(get(kinds::pod(), "box")->deleting());

  const ObjectPtr twin = create_and_settle(running(sandbox_kind(), "twin"));
  Object second = with(pod, "metadata: {name: second}");
  second.set_controller(*twin);
  second.set_label(kNameHashLabel, name_hash("twin"));
  create_and_settle(second);
  EXPECT_TRUE(says(condition(sandbox_kind(), "twin"), "False MultiplePods: multiple Pods (2)"));
  remove(kinds::pod(), "twin");
  settle();
  EXPECT_TRUE(says(condition(sandbox_kind(), "twin"), "True"));
  EXPECT_EQ(get(sandbox_kind(), "twin")->annotation(kPodNameAnnotation), "second");
}

TEST_F(AgentSandbox, SaysWhyItsContainerDoesNotStart) {
  create_and_settle(running(sandbox_kind(), "box", "", "missing"));
  EXPECT_EQ(condition(sandbox_kind(), "box"),
            "False DependenciesNotReady: Pod exists with phase: Pending");
  EXPECT_TRUE(says(condition(sandbox_kind(), "box", "sandbar.dev/Trouble"), "no such image"));
}

TEST_F(AgentSandbox, SuspendsOnlyOnceItHasBeenIdleForItsLimit) {
  create(running(sandbox_kind(), "plain"));
  create_and_settle(with(running(sandbox_kind(), "box"),
                         "metadata: {annotations: {sandbar.dev/suspend-after-idle: 8m}}"),
                    7min);
  patch(sandbox_kind(), "box",
        fmt::format("metadata: {{annotations: {{sandbar.dev/last-used: '{}'}}}}", in(0s)));
  settle(9min);
  EXPECT_TRUE(get(kinds::pod(), "box"));
  settle(61s);
  EXPECT_FALSE(get(kinds::pod(), "box"));
  EXPECT_TRUE(get(kinds::pod(), "plain"));
  // Resumed by hand, with its old stamp, it has its whole time again.
  patch(sandbox_kind(), "box", "spec: {operatingMode: Running}");
  settle(9min);
  EXPECT_TRUE(get(kinds::pod(), "box"));
}

using AgentSandboxTemplate = AgentSandboxWorld;

TEST_F(AgentSandboxTemplate, KeepsAPolicyThatLetsTheGatewayIn) {
  settings.system_namespace = "ours";
  const Json ours = yaml(R"({namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: ours}},
                             podSelector: {matchLabels: {app.kubernetes.io/part-of: sandbar}}})");
  const auto policy = [this] { return get(network_policy_kind(), "tpl-network-policy"); };
  EXPECT_EQ(create_and_settle(running(template_kind(), "tpl"))->label(kTemplateLabel),
            name_hash("tpl"));
  EXPECT_EQ(policy()->spec()["podSelector"]["matchLabels"][kTemplateLabel].text(),
            name_hash("tpl"));
  EXPECT_EQ(policy()->spec()["ingress"].at(0)["from"].at(1).json(), ours);
  EXPECT_EQ(policy()->spec()["egress"].at(0)["to"].at(0)["ipBlock"]["except"].json(),
            yaml("[10.0.0.0/8, 172.16.0.0/12, 192.168.0.0/16, 169.254.0.0/16]"));

  patch(template_kind(), "tpl", "spec: {networkPolicy: {}}");
  settle();
  EXPECT_FALSE(policy()->spec()["ingress"].present() || policy()->spec()["egress"].present());
  patch(template_kind(), "tpl", R"(spec: {networkPolicy: {ingress: [
      {from: [{podSelector: {matchLabels: {app: other}}}]},
      {from: [{podSelector: {matchLabels: {app: sandbox-router}}}], ports: [{port: 80}]}]}})");
  settle();
  remove(network_policy_kind(), "tpl-network-policy");
  settle();
  EXPECT_EQ(policy()->spec()["ingress"].at(0)["from"].items().size(), 1);
  EXPECT_EQ(policy()->spec()["ingress"].at(1)["from"].at(1).json(), ours);
  patch(template_kind(), "tpl", "metadata: {annotations: {sandbar.dev/agent: main}}");
  settle();
  EXPECT_EQ(policy()->spec()["ingress"].at(2)["ports"].at(1)["port"].integer(), 49983);

  patch(template_kind(), "tpl", "spec: {networkPolicyManagement: Unmanaged}");
  settle();
  EXPECT_FALSE(policy());
  const uint64_t theirs =
      create(made(network_policy_kind(), "tpl-network-policy", "spec: {}"))->version();
  patch(template_kind(), "tpl", "spec: {networkPolicyManagement: Managed}");
  settle();
  EXPECT_EQ(policy()->version(), theirs);
}

}  // namespace
}  // namespace sandbar::agentsandbox

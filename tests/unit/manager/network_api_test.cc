#include "manager/network_api.h"

#include <gtest/gtest.h>

#include "controllers/network_policies.h"
#include "manager/sandbox_api.h"
#include "objects/agentsandbox.h"
#include "objects/egress.h"
#include "support/plain_exchange.h"
#include "support/world.h"

namespace sandbar::manager {
namespace {

// The API as on a cluster, where NetworkPolicies are all that there is.
class NetworkApiTest : public World {
 protected:
  struct Host final : PodHost {
    explicit Host(PodHost& given) : pods(given) {}
    Task<Result<net::StreamPtr>> dial(PodAddress pod, uint16_t port) override {
      return pods.dial(std::move(pod), port);
    }
    PodEgress* egress() override { return policies; }
    PodHost& pods;
    PodEgress* policies = nullptr;
  };

  NetworkApiTest() {
    host.policies = &policies;
    tasks.spawn(policies.keep(replica->caches));
    create_pool(1);
  }

  const net::Response& call(std::string method, std::string target, std::string_view body = "{}") {
    net::RequestHead head{.method = std::move(method), .target = std::move(target)};
    head.headers.set("X-API-Key", "key");
    PlainExchange& exchange = exchanges.emplace_back(std::move(head), to_json(yaml(body)));
    requests.spawn(router.serve(exchange));
    executor.run_for(30s);
    return exchange.response;
  }
  const net::Response& create_with(std::string_view fields) {
    return call("POST", "/v2/sandboxes", fmt::format("{{templateID: pool, {}}}", fields));
  }
  std::string path_of_new(std::string_view fields) {
    return "/sandboxes/" + JsonView(json(create_with(fields).body))["sandboxID"].string();
  }
  std::vector<ObjectPtr> written() { return list(agentsandbox::network_policy_kind()).items; }
  void expect_refusal(std::string_view fields, std::string_view fragment) {
    const net::Response& refused = create_with(fields);
    EXPECT_EQ(refused.status, 400) << fields;
    EXPECT_NE(refused.body.find(fragment), std::string::npos) << refused.body;
  }

  NetworkPolicies policies{executor, {}};
  Host host{node};
  Context context{executor, replica->caches, host, connections, vault, events, settings};
  Options options;
  KeyRing keys{"key"};
  Router router{executor, keys};
  kruise::Directory directory{context, false};
  AgentInit agents{context};
  kruise::Allocator allocator{context, agents};
  SandboxApi sandbox_api{context, options, directory, allocator, [] { return Result<>(); }, router};
  NetworkApi network_api{context, directory, router};
  std::deque<PlainExchange> exchanges;
  TaskGroup tasks;
  TaskGroup requests;
};

TEST_F(NetworkApiTest, APolicyFollowsTheRulesAndGoesWithTheSandbox) {
  const std::string path = path_of_new("allow_internet_access: false");
  const ObjectPtr sandbox = sandboxes(true).at(0);
  EXPECT_FALSE(written().at(0)->spec()["egress"].present());
  EXPECT_EQ(
      list(kinds::pod(), fmt::format("{}={}", kruise::kEgressLabel, sandbox->uid())).items.size(),
      1U);

  EXPECT_EQ(call("PUT", path + "/network", "denyOut: [203.0.113.7]").status, 204);
  EXPECT_EQ(written().at(0)->spec()["egress"].items().size(), 2U);
  const Json described = json(call("GET", path).body);
  EXPECT_EQ(JsonView(described)["network"]["denyOut"].at(0).text(), "203.0.113.7");
  EXPECT_FALSE(JsonView(described)["allowInternetAccess"].present());

  remove(agentsandbox::network_policy_kind(), std::string(written().at(0)->name()));
  executor.run_for(1s);
  EXPECT_EQ(written().size(), 1U);
  EXPECT_EQ(call("PUT", path + "/network").status, 204);
  EXPECT_TRUE(written().empty());
  EXPECT_EQ(call("PUT", path + "/network", "allow_internet_access: false").status, 204);
  EXPECT_EQ(call("DELETE", path).status, 204);
  EXPECT_TRUE(written().empty());
  EXPECT_EQ(call("PUT", path + "/network").status, 404);
}

TEST_F(NetworkApiTest, UnreadableRulesShutEverything) {
  path_of_new("network: {denyOut: [203.0.113.7]}");
  for (const char* damage : {"'['", R"('{"denyOut": ["x"]}')"}) {
    patch(kinds::sandbox(), std::string(sandboxes(true).at(0)->name()),
          fmt::format("metadata: {{annotations: {{{}: {}}}}}", kruise::kEgressAnnotation, damage));
    executor.run_for(1s);
    EXPECT_FALSE(written().at(0)->spec()["egress"].present()) << damage;
  }
}

TEST_F(NetworkApiTest, NoSandboxIsHandedOutBeforeItsPolicy) {
  tasks.cancel();
  const net::Response& late = create_with("allow_internet_access: false");
  EXPECT_EQ(late.status, 504) << late.body;
  EXPECT_TRUE(sandboxes(true).empty());
}

TEST_F(NetworkApiTest, WhatWouldNotHoldIsRefusedAndCostsNoMember) {
  const uint64_t before = writes();
  expect_refusal("network: {allowOut: [a.test], denyOut: [0.0.0.0/0]}", "knows only addresses");
  expect_refusal("network: {denyOut: [a.test]}", "denyOut");
  expect_refusal("network: {rules: {a.test: []}}", "network.rules");
  expect_refusal("network: {egressProxy: {address: 'a.test:1080'}}", "network.egressProxy");
  host.policies = nullptr;
  expect_refusal("allow_internet_access: false", "networkPolicies.enabled");
  EXPECT_EQ(writes(), before);

  host.policies = &policies;
  patch(kinds::sandbox_set(), "pool", "spec: {template: {spec: {hostNetwork: true}}}");
  executor.run_for(1s);
  expect_refusal("allow_internet_access: false", "hostNetwork");
}

}  // namespace
}  // namespace sandbar::manager

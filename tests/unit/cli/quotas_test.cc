#include "controllers/kruise/quotas.h"

#include <gtest/gtest.h>

#include "base/encoding.h"
#include "cli/teams.h"
#include "support/paper_states.h"

namespace sandbar::cli {
namespace {

std::string quota_limit(std::string_view dimension, int most, std::string_view scope = "all") {
  return fmt::format("{{dimension: {}, scope: {}, limit: {}}}", dimension, scope, most);
}

class QuotaTest : public Teams {
 protected:
  // How many of `count` creates, spread over both replicas and a few milliseconds, succeed.
  size_t rush(const TeamKey& key, int count) {
    std::vector<const net::Response*> replies;
    for (int at = 0; at < count; ++at) {
      replies.push_back(&begin(at % 2 == 0 ? one : other, "POST", "/v2/sandboxes",
                               "templateID: pool", key.header));
      executor.run_for(3ms);
    }
    executor.run_for(20s);
    size_t made = 0;
    for (const net::Response* reply : replies) {
      made += reply->status == 201 ? 1 : 0;
      EXPECT_TRUE(reply->status == 201 || reply->status == 429) << reply->status << reply->body;
    }
    return made;
  }
};

TEST_F(QuotaTest, ConcurrentCreatesFillAQuotaExactlyHoweverReplicasLag) {
  for (int round = 0; round < 6; ++round) {
    const TeamKey key = make_key(fmt::format("t{}", round), quota_limit("sandbox.count", 7));
    for (const ProcessPtr* process : {&one, &other}) {
      (*process)->line.most_latency = round * 4ms;
      (*process)->line.most_lag = round * 100ms;
    }
    EXPECT_EQ(rush(key, 24), 7U) << round;
  }
}

TEST_F(QuotaTest, CpuAndMemoryAreCountedAsAskedAndFreedByAKill) {
  const TeamKey key = make_key("acme", quota_limit("limits.cpu", 2000) + ", " +
                                           quota_limit("limits.memory", 2560, "running"));
  const auto sized = [&](std::string_view size) -> const net::Response& {
    return call(one, "POST", "/v2/sandboxes", fmt::format("{{templateID: pool, {}}}", size),
                key.header);
  };
  EXPECT_NE(sized("cpuCount: 3").body.find("2000 millicores"), std::string::npos);
  const std::string first = id_in(sized("memoryMB: 2048"));
  EXPECT_NE(make(other, key.header).body.find("2560 MiB running"), std::string::npos);
  EXPECT_EQ(call(other, "POST", "/kruise/api/sandboxes", "templateID: pool", key.header).status,
            403);
  id_in(sized("memoryMB: 512"));
  other->stall();
  EXPECT_EQ(call(one, "DELETE", "/sandboxes/" + first, "{}", key.header).status, 204);
  begin(other, "POST", "/v2/sandboxes", "templateID: pool", key.header);
  executor.run_for(1s);
  EXPECT_EQ(sandboxes(true).size(), 2U);
}

TEST_F(QuotaTest, ATemplateWithNoLimitCannotEscapeAQuota) {
  create(kruise_object("SandboxTemplate", "open", kPlainTemplate));
  const TeamKey key = make_key("default", quota_limit("limits.memory", 1024));
  const net::Response& refused = call(one, "POST", "/v2/sandboxes", "templateID: open", key.header);
  EXPECT_EQ(refused.status, 400);
  EXPECT_NE(refused.body.find("limits.memory"), std::string::npos) << refused.body;
  id_in(call(one, "POST", "/v2/sandboxes", "{templateID: open, memoryMB: 64}", key.header));
}

TEST_F(QuotaTest, KeysThatAKeyMakesShareItsQuota) {
  const TeamKey parent = make_key("acme", quota_limit("sandbox.count", 2));
  const TeamKey child = key_in(call(one, "POST", "/api-keys", "name: child", parent.header));
  id_in(make(one, parent.header));
  EXPECT_EQ(call(one, "DELETE", "/api-keys/" + parent.id).status, 204);
  EXPECT_EQ(rush(child, 4), 1U);
  const Kind& leases = kinds::at("coordination.k8s.io", "leases");
  EXPECT_EQ(list(leases).items.size(), 1U);
  EXPECT_EQ(call(one, "DELETE", "/api-keys/" + child.id).status, 204);
  EXPECT_EQ(list(leases).items.size(), 0U);
}

TEST_F(QuotaTest, ACrashAfterAnyWriteLeaksNothing) {
  for (size_t writes = 1; writes <= 4; ++writes) {
    const std::string team = fmt::format("t{}", writes);
    const TeamKey key = make_key(team, quota_limit("sandbox.count", 3));
    ProcessPtr doomed = start();
    doomed->line.most_latency = 2ms;
    begin(doomed, "POST", "/v2/sandboxes", "templateID: pool", key.header);
    for (int tick = 0; tick < 10'000 && doomed->line.writes.size() < writes; ++tick) {
      executor.run_for(100us);
    }
    ASSERT_EQ(doomed->line.writes.size(), writes);
    doomed.reset();
    executor.run_for(kruise::Quotas::kReservationTime);
    rush(key, 6);
    EXPECT_EQ(std::ranges::count(sandboxes(true), team, &Object::ns), 3) << writes;
  }
}

TEST_F(QuotaTest, AReservationLastsAsLongAsItsCreateWaits) {
  const TeamKey key = make_key("default", quota_limit("sandbox.count", 1));
  patch(kinds::sandbox_set(), "pool", "spec: {replicas: 0}");
  executor.run_for(1s);
  const net::Response& waiting =
      begin(one, "POST", "/v2/sandboxes",
            "{templateID: pool, metadata: {e2b.agents.kruise.io/create-on-no-stock: 'false', "
            "e2b.agents.kruise.io/claim-timeout-seconds: '600'}}",
            key.header);
  executor.run_for(5min);
  EXPECT_EQ(make(other, key.header).status, 429);
  executor.run_for(6min);
  EXPECT_EQ(waiting.status, 429);
  id_in(make(other, key.header));
}

TEST_F(QuotaTest, OpenKruisesKeyIsHeldToItsQuotaWithTheSandboxesThatItHad) {
  Object secret = kinds::secret().make({settings.system_namespace, "e2b-key-store"});
  place(secret.json(), {"data", "7"}) = to_base64(to_json(
      yaml(fmt::format("{{id: '7', key: ann, team: {{name: default}}, quota: {{limits: [{}]}}}}",
                       quota_limit("sandbox.count", 3)))));
  create(secret);
  create(with(kruise_object("Sandbox", "old", kPlainTemplate),
              "metadata: {annotations: {agents.kruise.io/owner: '7'}}"));
  executor.run_for(1s);
  EXPECT_EQ(rush({"7", {{"X-API-Key", "ann"}}}, 5), 2U);
}

TEST_F(QuotaTest, AKeyWithNoQuotaCostsOneWriteAndNoRead) {
  const TeamKey key = make_key("default");
  id_in(make(one, key.header));
  one->line.writes.clear();
  one->line.reads = 0;
  id_in(make(one, key.header));
  executor.run_for(1min);
  EXPECT_EQ(one->line.writes, std::vector<std::string>{"update sandboxes"});
  EXPECT_EQ(one->line.reads, 0U);
}

TEST_F(QuotaTest, ForksAndResumesKeepToIt) {
  PaperStates states(executor, *store);
  node.pod_states = &states;
  const TeamKey key = make_key("acme", quota_limit("sandbox.count", 3, "running"));
  const std::string source = "/sandboxes/" + id_in(make(one, key.header));
  const Json forks = json(call(one, "POST", source + "/fork", "count: 5", key.header).body);
  const auto is_refused = [](JsonView fork) { return fork["error"]["code"].integer() == 429; };
  EXPECT_EQ(std::ranges::count_if(forks.as_array(), is_refused), 3) << to_json(forks);
  EXPECT_EQ(sandboxes(true).size(), 3U);

  EXPECT_EQ(call(one, "POST", source + "/pause", "{}", key.header).status, 204);
  const std::string another = "/sandboxes/" + id_in(make(other, key.header));
  EXPECT_EQ(call(one, "POST", source + "/connect", "timeout: 60", key.header).status, 429);
  EXPECT_EQ(call(one, "DELETE", another, "{}", key.header).status, 204);
  EXPECT_EQ(call(one, "POST", source + "/connect", "timeout: 60", key.header).status, 201);
}

TEST_F(QuotaTest, ABatchIsNoWayRoundIt) {
  FrontOptions options = usual();
  options.dialects.emplace("opensandbox");
  const ProcessPtr batches = start(options);
  const auto status_for = [&](const TeamKey& key) {
    const std::string_view body = "{name: b, template: pool, count: 9}";
    return call(batches, "POST", "/sandbar/v1/batches", body, key.header).status;
  };
  EXPECT_EQ(status_for(make_key("acme", quota_limit("sandbox.count", 2))), 403);
  EXPECT_EQ(status_for(make_key("free")), 201);
}

}  // namespace
}  // namespace sandbar::cli

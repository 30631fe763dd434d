#include <gtest/gtest.h>

#include "base/encoding.h"
#include "cli/teams.h"
#include "manager/key_api.h"
#include "manager/team_pools.h"

namespace sandbar::cli {
namespace {

class Keys : public Teams {
 protected:
  int status_for(const ProcessPtr& process, const TeamKey& key) {
    return call(process, "GET", "/teams", "{}", key.header).status;
  }
  std::vector<std::string> names_at(const std::string& path, const Fields& key) {
    std::vector<std::string> names;
    const Json body = json(call(one, "GET", path, "{}", key).body);
    for (const JsonView item : JsonView(body).items()) names.push_back(item["name"].string());
    return names;
  }
};

TEST_F(Keys, AKeyIsShownOnceAndStoredAsADigest) {
  const TeamKey key = make_key("acme");
  const std::string secret = key.header.front().second;
  EXPECT_EQ(secret.size(), 44U);
  const ObjectPtr stored = list(kinds::secret()).items.at(0);
  const std::string entry = from_base64((*stored)["data"][key.id].text()).value();
  const std::string listed = call(one, "GET", "/api-keys").body;
  EXPECT_NE(listed.find(key.id), std::string::npos);
  for (const std::string& text : {entry, listed}) {
    EXPECT_EQ(text.find(secret.substr(8, 16)), std::string::npos) << text;
  }
  EXPECT_EQ(status_for(other, {"", {{"X-API-Key", manager::sdk_form_of(secret)}}}), 200);
}

TEST_F(Keys, EveryReplicaGoesByAWriteOnceItIsAnswered) {
  const TeamKey first = make_key("acme");
  other->line.stalled.insert(&kinds::secret());
  other->line.most_latency = 300ms;
  for (int round = 0; round < 5; ++round) {
    ASSERT_EQ(status_for(other, first), 200);
    const TeamKey key = make_key("acme");
    EXPECT_EQ(status_for(other, key), 200);
    const net::Response& revoked = begin(one, "DELETE", "/api-keys/" + key.id, "{}", first.header);
    while (revoked.status == 0) {
      begin(other, "GET", "/teams", "{}", key.header);  // It is in constant use.
      executor.run_for(37ms);
    }
    EXPECT_EQ(revoked.status, 204);
    EXPECT_EQ(status_for(other, key), 401);
  }
}

TEST_F(Keys, AReplicaThatCannotReadThemTrustsNone) {
  const TeamKey key = make_key("acme");
  ASSERT_EQ(status_for(other, key), 200);
  other->line.most_latency = 1h;
  executor.run_for(manager::KeyRing::kReplicaTrust);
  EXPECT_EQ(status_for(other, key), 503);
  EXPECT_EQ(call(other, "GET", "/templates").status, 200);
}

TEST_F(Keys, ATeamManagesItsOwnKeysAlone) {
  const TeamKey ann = make_key("acme");
  const TeamKey eve = make_key("evil");
  const auto made_by = [&](const TeamKey& key, std::string_view body) {
    return call(one, "POST", "/api-keys", body, key.header).status;
  };
  EXPECT_EQ(made_by(eve, "{name: second}"), 201);
  for (const char* body : {"{name: x, teamName: acme}", "{name: x, teamName: none}",
                           "{name: x, teamName: admin}", "{name: x, quota: {}}"}) {
    EXPECT_EQ(made_by(eve, body), 403) << body;
  }
  EXPECT_EQ(names_at("/api-keys", eve.header), (std::vector<std::string>{"k", "second"}));
  EXPECT_EQ(names_at("/teams", eve.header), std::vector<std::string>{"evil"});
  EXPECT_EQ(names_at("/teams", {}), (std::vector<std::string>{"acme", "admin", "evil"}));
  EXPECT_EQ(call(one, "DELETE", "/api-keys/" + ann.id, "{}", eve.header).status, 404);
  EXPECT_EQ(call(one, "DELETE", fmt::format("/api-keys/{}", manager::kAdminKeyId)).status, 403);
  EXPECT_EQ(status_for(one, ann), 200);
}

TEST_F(Keys, BadRequestsAreRefusedByName) {
  make_namespace("acme");
  make_namespace(settings.system_namespace);
  const std::string limit = "{name: k, teamName: acme, quota: {limits: [";
  const StringMap cases{
      {"{}", "name"},
      {"{name: k, team: acme}", "team"},
      {"{name: k, teamName: a--b}", "single inner dashes"},
      {"{name: k, teamName: absent}", "kubectl create namespace absent"},
      {"{name: k, teamName: sandbox-system}", "the system's"},
      {limit + "{dimension: gpu, scope: all, limit: 1}]}}", "gpu"},
      {limit + "{dimension: limits.cpu, scope: some, limit: 1}]}}", "scope"},
      {limit + "{dimension: limits.cpu, scope: all, limit: -1}]}}", "negative"},
      {limit + "&a {dimension: limits.cpu, scope: all, limit: 1}, *a]}}", "twice"}};
  for (const auto& [body, fragment] : cases) {
    const net::Response& refused = call(one, "POST", "/api-keys", body);
    EXPECT_EQ(refused.status, 400) << body;
    EXPECT_NE(refused.body.find(fragment), std::string::npos) << refused.body;
  }
}

TEST_F(Keys, KeysThatAreMadeAtOnceAreAllKept) {
  make_namespace("acme");
  one->line.most_latency = other->line.most_latency = 5ms;
  std::vector<const net::Response*> replies;
  replies.reserve(10);
  for (int count = 0; count < 10; ++count) {
    replies.push_back(
        &begin(count % 2 == 0 ? one : other, "POST", "/api-keys", "{name: k, teamName: acme}"));
  }
  executor.run_for(5s);
  for (const net::Response* reply : replies) EXPECT_EQ(status_for(one, key_in(*reply)), 200);
}

TEST_F(Keys, OpenKruisesKeysCanBeRevokedAndAnUnreadableQuotaGivesNoAccess) {
  Object secret = kinds::secret().make({settings.system_namespace, "e2b-key-store"});
  place(secret.json(), {"data", "1"}) = to_base64(R"({"key":"ann","team":{"name":"acme"}})");
  place(secret.json(), {"data", "2"}) = to_base64(R"({"key":"bob","quota":{"most":1}})");
  create(secret);
  const TeamKey ann{"1", {{"X-API-Key", "ann"}}};
  EXPECT_EQ(status_for(other, ann), 200);
  EXPECT_EQ(status_for(other, {"2", {{"X-API-Key", "bob"}}}), 401);
  EXPECT_EQ(call(one, "DELETE", "/api-keys/1").status, 204);
  EXPECT_EQ(status_for(other, ann), 401);
}

TEST_F(Keys, APublicTemplateIsKeptWarmForATeamWhileItIsUsed) {
  const TeamKey key = make_key("acme");
  const auto of_team = [&](const Kind& kind) {
    return executor.finish(store->list(kind, {.ns = "acme"})).value().items;
  };
  EXPECT_EQ(field(make(one, key.header), "templateID"), "pool");
  executor.run_for(1s);
  ASSERT_EQ(of_team(kinds::sandbox()).size(), 3U);
  for (int round = 0; round < 6; ++round) {
    other->line.writes.clear();
    id_in(make(other, key.header));
    EXPECT_EQ(other->line.writes.back(), "update sandboxes");
    executor.run_for(manager::TeamPools::kIdleTime / 2);
  }
  EXPECT_EQ(call(one, "GET", "/templates", "{}", key.header).body.find("public-"),
            std::string::npos);
  for (const ObjectPtr& sandbox : sandboxes(true)) EXPECT_EQ(sandbox->ns(), "acme");
  executor.run_for(manager::TeamPools::kIdleTime);
  EXPECT_EQ(of_team(kinds::sandbox_set()).size(), 0U);
  EXPECT_EQ(of_team(kinds::sandbox()).size(), 0U);
  EXPECT_EQ(sandboxes(false).size(), 4U);
}

}  // namespace
}  // namespace sandbar::cli

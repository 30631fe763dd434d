#include "base/encoding.h"
#include "cli/fronts.h"
#include "manager/keys.h"

namespace sandbar::cli {
namespace {

class KruiseApi : public Fronts {
 protected:
  // `metadata` is the inside of a YAML flow mapping, with "E/" for the extensions' prefix.
  const net::Response& make_with(std::string metadata) {
    for (size_t at = 0; (at = metadata.find("E/")) != std::string::npos;) {
      metadata.replace(at, 1, "e2b.agents.kruise.io");
    }
    return call(manager, "POST", "/kruise/api/sandboxes",
                fmt::format("{{templateID: pool, metadata: {{{}}}}}", metadata));
  }
  void store_keys(const StringMap& entries) {
    Object secret = kinds::secret().make({settings.system_namespace, "e2b-key-store"});
    for (const auto& [id, entry] : entries) place(secret.json(), {"data", id}) = to_base64(entry);
    create(secret);
    executor.run_for(0s);
  }
  static Fields with_key(const std::string& key) { return {{"X-API-Key", key}}; }

  ProcessPtr manager = start();
};

TEST_F(KruiseApi, DiffersFromE2bUnderItsPrefixOrFlagAlone) {
  create_pool(4);
  FrontOptions options = usual();
  options.api.kruise_everywhere = true;
  const ProcessPtr compatible = start(options);
  const auto statuses = [&](const ProcessPtr& process, const std::string& root) {
    std::vector<int> seen;
    for (const char* body : {"templateID: none", "{templateID: pool, timeout: 5}",
                             "{templateID: pool, metadata: {a b: c}}"}) {
      seen.push_back(call(process, "POST", root + "/sandboxes", body).status);
    }
    const std::string path = root + "/sandboxes/" + id_in(make(process));
    seen.push_back(call(process, "POST", path + "/timeout", "timeout: -1").status);
    seen.push_back(call(process, "DELETE", root + "/templates/pool").status);
    return seen;
  };
  EXPECT_EQ(statuses(manager, ""), (std::vector{404, 201, 201, 400, 400}));
  EXPECT_EQ(statuses(manager, "/kruise/api"), (std::vector{400, 400, 400, 500, 401}));
  EXPECT_EQ(statuses(compatible, ""), (std::vector{400, 400, 400, 500, 401}));
  EXPECT_EQ(field(call(manager, "GET", "/kruise/api/sandboxes/x", "{}", {{"X-Request-ID", "r"}}),
                  "request_id"),
            "r");
}

TEST_F(KruiseApi, MetadataBecomesAnnotationsAndLabels) {
  create_pool(1);
  const net::Response created =
      make_with("user: ann, 'label:tier': gold, E/return-sandbox-ip: 'true'");
  EXPECT_EQ(field(created, "domain"), "api.test");
  EXPECT_EQ(field(created, "state"), "running");
  executor.run_for(1s);
  const ObjectPtr sandbox = sandboxes(true).at(0);
  EXPECT_EQ(sandbox->annotation("user"), "ann");
  EXPECT_EQ(list(kinds::pod(), "tier=gold").items.size(), 1U);
  const StringMap expected{{"user", "ann"},
                           {"tier", "gold"},
                           {"e2b.agents.kruise.io/sandbox-ip", "192.0.2.1"},
                           {"e2b.agents.kruise.io/sandbox-resource", sandbox->key().to_string()}};
  EXPECT_EQ(Object(json(created.body))["metadata"].string_map(), expected);
  for (const auto& [query, count] : StringMap{{"user=ann", "1"}, {"metadata=tier%3Dtin", "0"}}) {
    EXPECT_EQ(
        call(manager, "GET", "/kruise/api/v2/sandboxes?" + query).headers.get("X-Total-Running"),
        count);
  }
}

TEST_F(KruiseApi, CpuThatAMemberCannotTakeInPlaceIsRefusedBeforeAnyWrite) {
  create_pool(1);
  const net::Response refused = make_with("E/cpu-limit: '2'");
  EXPECT_EQ(refused.status, 400);
  EXPECT_NE(refused.body.find("QoS class"), std::string::npos);
  EXPECT_TRUE(manager->line.writes.empty());
  id_in(make_with("E/create-on-no-stock: 'false'"));
}

TEST_F(KruiseApi, ASandboxMadeForWantOfStockHasTheImageAndCpuAskedFor) {
  create_pool(0);
  id_in(make_with("E/image: other, E/cpu-request: 500m, E/cpu-limit: '2'"));
  const ObjectPtr made = sandboxes(true).at(0);
  const JsonView container = made->spec()["template"]["spec"]["containers"].at(0);
  EXPECT_EQ(container["image"].text(), "other");
  EXPECT_EQ(container["resources"].json(), yaml("{limits: {cpu: '2'}, requests: {cpu: 500m}}"));
}

TEST_F(KruiseApi, ASetsRevisionsAreNotListedAsTemplates) {
  create_pool(1);
  ASSERT_EQ(list(kinds::sandbox_template()).items.size(), 1U);
  EXPECT_EQ(json(call(manager, "GET", "/templates").body).as_array().size(), 1U);
}

TEST_F(KruiseApi, ALongIdDoesNotReachPastTheNamespaceServed) {
  create(kruise_object("Sandbox", "box", kPlainTemplate));
  manager->stall();
  executor.run_for(1s);
  manager->line.served = "other";
  EXPECT_EQ(call(manager, "DELETE", "/sandboxes/default--box").status, 404);
  manager->line.served = "default";
  EXPECT_EQ(call(manager, "DELETE", "/sandboxes/default--box").status, 204);
}

TEST_F(KruiseApi, ACreateThatMayNotCreateWaitsForStock) {
  create_pool(0);
  const Time before = executor.now();
  EXPECT_EQ(make_with("E/create-on-no-stock: 'false', E/claim-timeout-seconds: '3'").status, 429);
  EXPECT_EQ(executor.now() - before, 3s);
  patch(kinds::sandbox_set(), "pool", "spec: {replicas: 1}");
  id_in(make_with("E/create-on-no-stock: 'false'"));
}

TEST_F(KruiseApi, AFailedSandboxIsKeptForAsLongAsAsked) {
  create_pool(0, "unready");
  for (const std::string keep :
       {"E/reserve-failed-sandbox-for: never", "E/reserve-failed-sandbox-for: 1m",
        "E/reserve-failed-sandbox: 'true'"}) {
    EXPECT_EQ(make_with("E/wait-ready-timeout-seconds: '1', " + keep).status, 500);
  }
  EXPECT_EQ(sandboxes(true).size(), 2U);
  executor.run_for(1h);
  EXPECT_EQ(sandboxes(true).size(), 1U);
}

TEST_F(KruiseApi, ASandboxMayHaveNoEndAndNoInit) {
  create_pool(1);
  const net::Response created = make_with("E/never-timeout: 'true', E/skip-init-runtime: 'true'");
  EXPECT_EQ(field(created, "envdAccessToken"), "");
  const std::string path = "/kruise/api/sandboxes/" + id_in(created);
  EXPECT_EQ(call(manager, "POST", path + "/timeout", "timeout: 1").status, 204);
  executor.run_for(1h);
  EXPECT_EQ(call(manager, "GET", path).status, 200);
  EXPECT_TRUE(node.inits.empty());
}

TEST_F(KruiseApi, FlagsSetTheDomainThePrefixAndTheLongestTimeout) {
  create_pool(1);
  FrontOptions options = usual();
  const StringMap given{{"--e2b-domain", "boxes.test"},
                        {"--e2b-max-timeout", "100"},
                        {"--short-sandbox-id-prefix", "eu-"},
                        {"--e2b-enable-auth", "false"}};
  for (const Flag& one : api_flags(options)) {
    if (given.contains(one.names)) ASSERT_TRUE(succeeds(one.set(given.at(one.names))));
  }
  manager = start(options);
  EXPECT_EQ(call(manager, "POST", "/v2/sandboxes", "{templateID: pool, timeout: 101}").status, 400);
  const ProcessPtr gateway = start_gateway();
  gateway->stall();
  const net::Response created = make(manager, with_key(""));
  EXPECT_EQ(field(created, "domain"), "boxes.test");
  EXPECT_TRUE(id_in(created).starts_with("eu-"));
  EXPECT_EQ(
      call(gateway, "GET", "/", "{}", {{"Host", "80-" + id_in(created) + ".boxes.test"}}).status,
      204);
  EXPECT_EQ(call(manager, "POST", "/sandbar/v1/objects", "{}", with_key("")).status, 403);
  executor.run_for(101s);
  EXPECT_EQ(sandboxes(true).size(), 0U);
}

TEST_F(KruiseApi, StoredKeysReachTheirTeamsNamespaceAlone) {
  create_pool(1);
  store_keys({{"1", R"({"id":"1","key":"ann","team":{"name":"default"}})"},
              {"2", R"({"id":"2","key":"bob","team":{"name":"default"}})"},
              {"3", R"({"id":"3","key":"eve","team":{"name":"other"}})"},
              {"4", R"({"id":"4","key":"old"})"},
              {"5", R"({"id":"5","key":"odd","team":{"name":7}})"},
              {"6", "not JSON"}});
  const std::string path =
      "/sandboxes/" + id_in(make(manager, with_key(manager::sdk_form_of("ann"))));
  const auto statuses = [&](const std::string& target) {
    std::vector<int> seen;
    for (const char* key : {"ann", "bob", "eve", "old", "odd"}) {
      seen.push_back(call(manager, "GET", target, "{}", with_key(key)).status);
    }
    return seen;
  };
  EXPECT_EQ(statuses(path), (std::vector{200, 200, 404, 200, 401}));
  EXPECT_EQ(statuses("/kruise/api" + path), (std::vector{200, 404, 404, 200, 401}));
  EXPECT_EQ(statuses("/templates/default%2Fpool"), (std::vector{200, 200, 404, 200, 401}));
  EXPECT_EQ(make(manager, with_key("eve")).status, 404);
  for (const char* listing : {"/v2/sandboxes", "/templates"}) {
    EXPECT_EQ(call(manager, "GET", listing, "{}", with_key("eve")).body, "[]");
  }
  EXPECT_EQ(call(manager, "POST", "/sandbar/v1/objects", "{}", with_key("old")).status, 403);
  executor.finish(store->remove(kinds::secret(), {settings.system_namespace, "e2b-key-store"}, {}))
      .value();
  executor.run_for(manager::KeyRing::kReplicaTrust);
  EXPECT_EQ(statuses(path), std::vector(5, 401));
}

TEST_F(KruiseApi, ASandboxThatOpenKruiseClaimedKeepsItsIdTokenAndMetadata) {
  replica.reset();  // It must do without the condition that our controller would add.
  const auto adopt = [&](const std::string& name, std::string_view more) {
    Object made = *create(with(
        with(kruise_object("Sandbox", name, kPlainTemplate),
             "metadata: {annotations: {agents.kruise.io/claim-timestamp: '2029-01-01T00:00:00Z', "
             "agents.kruise.io/lock: l, user: ann}}"),
        fmt::format("metadata: {}", more)));
    made = with(made,
                "status: {phase: Running, podInfo: {podUID: p, podIP: 192.0.2.1}, conditions: "
                "[{type: Ready, status: 'True', reason: PodReady, message: '', "
                "lastTransitionTime: '2029-01-01T00:00:00Z'}]}");
    executor.finish(store->update_status(kinds::sandbox(), made)).value();
    executor.run_for(0s);
  };
  adopt("a", "{annotations: {agents.kruise.io/runtime-access-token: new}}");
  adopt("b",
        "{labels: {agents.kruise.io/sandbox-id: abcdefghijklm}, "
        "annotations: {e2b.agents.kruise.io/envd-access-token: old}}");
  adopt("c", "{}");
  for (const auto& [id, token] :
       StringMap{{"default--a", "new"}, {"abcdefghijklm", "old"}, {"default--c", ""}}) {
    const net::Response found = call(manager, "GET", "/sandboxes/" + id);
    EXPECT_EQ(field(found, "sandboxID"), id);
    EXPECT_EQ(field(found, "envdAccessToken"), token);
    EXPECT_EQ(Object(json(found.body))["metadata"]["user"].text(), "ann");
    const std::string agent = "/kruise/" + id + "/49983/envs";
    EXPECT_EQ(call(manager, "GET", agent, "{}", {{"X-Access-Token", token}}).status, 204);
    EXPECT_EQ(call(manager, "GET", agent).status, token.empty() ? 204 : 401);
  }
  adopt("d", "{annotations: {security.agents.kruise.io/enable-jwt-auth: 'true'}}");
  EXPECT_EQ(reach(manager, "default--d"), 503);
}

TEST_F(KruiseApi, MalformedAnnotationsHideNothing) {
  create(with(kruise_object("Sandbox", "odd", kPlainTemplate),
              "metadata: {annotations: {sandbar.dev/metadata: '[', sandbar.dev/idempotency: ':', "
              "sandbar.dev/claimer: x, agents.kruise.io/claim-timestamp: soon}}"));
  create_pool(1);
  id_in(make(manager));
  EXPECT_EQ(call(manager, "GET", "/kruise/api/v2/sandboxes").headers.get("X-Total-Running"), "2");
}

TEST_F(KruiseApi, SizesComeThroughATemplateRef) {
  create(
      kruise_object("SandboxTemplate", "big",
                    "template: {spec: {containers: [{name: main, image: img, resources: {limits: "
                    "{cpu: 2, memory: 1Gi, ephemeral-storage: 3Gi}}}]}}"));
  create(kruise_object("Sandbox", "box", "templateRef: {name: big}"));
  executor.run_for(1s);
  const Json templates = json(call(manager, "GET", "/templates").body);
  const Json sandbox = json(call(manager, "GET", "/sandboxes/default--box").body);
  for (const JsonView view : {JsonView(templates).at(0), JsonView(sandbox)}) {
    EXPECT_EQ(view["templateID"].text(), "big");
    EXPECT_EQ(view["cpuCount"].integer(), 2);
    EXPECT_EQ(view["memoryMB"].integer(), 1024);
    EXPECT_EQ(view["diskSizeMB"].integer(), 3072);
  }
}

}  // namespace
}  // namespace sandbar::cli

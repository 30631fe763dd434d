#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

#include "manager/object_api.h"
#include "manager/sandbox_api.h"
#include "manager/sandbox_view.h"
#include "support/plain_exchange.h"
#include "support/world.h"

namespace sandbar::manager {
namespace {

class ApiTest : public World {
 protected:
  struct Api {
    explicit Api(ApiTest& test)
        : router(test.executor, test.keys),
          directory(test.replica->context, false),
          sandboxes(
              test.replica->context, options, directory, test.replica->controllers.allocator(),
              [&test] { return test.room; }, router),
          objects(test.executor, *test.store, router) {}
    Options options;
    Router router;
    kruise::Directory directory;
    SandboxApi sandboxes;
    ObjectApi objects;
    TaskGroup requests;
  };

  void restart_all() {
    api.reset();
    restart();
    api = std::make_unique<Api>(*this);
  }

  // Begins a request, and leaves it to the clock to finish.
  const net::Response& begin(std::string method, std::string target, std::string_view body = "{}",
                             std::string_view idempotency_key = "") {
    net::RequestHead head{.method = std::move(method), .target = std::move(target)};
    head.headers.set("X-API-Key", "key");
    if (!idempotency_key.empty()) head.headers.set("Idempotency-Key", idempotency_key);
    PlainExchange& exchange = exchanges.emplace_back(std::move(head), to_json(yaml(body)));
    api->requests.spawn(api->router.serve(exchange));
    return exchange.response;
  }
  template <class... Args>
  const net::Response& call(const Args&... args) {
    const net::Response& response = begin(args...);
    executor.run_for(100ms);
    return response;
  }
  static std::string field(const net::Response& response, std::string_view name) {
    return JsonView(json(response.body))[name].string();
  }

  KeyRing keys{"key"};
  Result<> room;
  std::deque<PlainExchange> exchanges;
  std::unique_ptr<Api> api = std::make_unique<Api>(*this);
};

TEST_F(ApiTest, ConnectOnlyExtendsAndTimeoutMayShorten) {
  create_pool(1);
  const std::string path =
      "/sandboxes/" + field(call("POST", "/v2/sandboxes", "templateID: pool"), "sandboxID");
  EXPECT_EQ(call("POST", path + "/connect", "timeout: 1").status, 200);
  executor.run_for(299s);
  EXPECT_EQ(call("POST", "/v2" + path + "/connect").status, 200);
  executor.run_for(200s);
  EXPECT_EQ(call("POST", path + "/timeout", "timeout: 1").status, 204);
  EXPECT_EQ(call("GET", path).status, 200);
  executor.run_for(1s);
  EXPECT_EQ(call("GET", path).status, 404);
  EXPECT_EQ(sandboxes(true).size(), 0U);
}

TEST_F(ApiTest, ASlowStartTakesNothingFromTheTimeout) {
  create_pool(0);
  node.start_time = 20s;
  const net::Response& created =
      begin("POST", "/v2/sandboxes", "{templateID: default/pool, timeout: 2}");
  executor.run_for(21s);
  ASSERT_EQ(created.status, 201) << created.body;
  EXPECT_EQ(call("GET", "/v2/sandboxes?template=Pool:default").headers.get("X-Total-Running"), "1");
  executor.run_for(1s);
  EXPECT_EQ(sandboxes(true).size(), 0U);
}

TEST_F(ApiTest, ARepeatNeedsNoTemplate) {
  create_pool(1);
  const net::Response first = call("POST", "/v2/sandboxes", "templateID: pool", "once");
  remove(kinds::sandbox_set(), "pool");
  executor.run_for(1s);
  EXPECT_EQ(call("POST", "/v2/sandboxes", "templateID: pool", "once").body, first.body);
}

TEST_F(ApiTest, LabelsThatLeaveAManifestTakeNoOthersWithThem) {
  call("POST", "/sandbar/v1/objects",
       "{apiVersion: v1, kind: ConfigMap, metadata: {name: c, labels: {a: x}}}");
  patch(kinds::config_map(), "c", "metadata: {labels: {theirs: x}}");
  call("POST", "/sandbar/v1/objects", "{apiVersion: v1, kind: ConfigMap, metadata: {name: c}}");
  EXPECT_EQ(get(kinds::config_map(), "c")->metadata()["labels"].json(), yaml("{theirs: x}"));
}

TEST_F(ApiTest, APoolsMemberIsNobodysToReach) {
  create_pool(1);
  const std::string path = fmt::format("/sandboxes/default--{}", sandboxes(false).at(0)->name());
  for (const char* method : {"GET", "DELETE"}) EXPECT_EQ(call(method, path).status, 404);
  EXPECT_EQ(call("GET", "/v2/sandboxes").body, "[]");
}

TEST_F(ApiTest, AnIdempotencyKeyMakesOneSandboxThroughRacesCrashesAndItsEnd) {
  create_pool(0);
  const auto repeat = [&](std::string_view body = "{templateID: pool, timeout: 60}") {
    return call("POST", "/v2/sandboxes", body, "once");
  };
  begin("POST", "/v2/sandboxes", "{timeout: 60, templateID: pool}", "once");
  EXPECT_EQ(field(begin("POST", "/v2/sandboxes", "{templateID: pool, timeout: 60}", "once"),
                  "error_code"),
            "idempotency_in_progress");
  restart_all();
  const net::Response first = repeat();
  ASSERT_EQ(first.status, 201) << first.body;
  EXPECT_EQ(repeat().body, first.body);
  EXPECT_EQ(field(repeat("templateID: pool"), "error_code"), "idempotency_request_mismatch");
  EXPECT_EQ(sandboxes(true).size(), 1U);
  executor.run_for(2min);
  EXPECT_EQ(repeat().body, first.body);
  EXPECT_EQ(sandboxes(true).size(), 0U);
  executor.run_for(Replays::kKeepEnded);
  EXPECT_NE(field(repeat(), "sandboxID"), field(first, "sandboxID"));
}

TEST_F(ApiTest, TellsTheSdksWhatIsWorthRepeating) {
  create_pool(0);
  node.start_time = 2min;
  const net::Response& slow = begin("POST", "/v2/sandboxes", "templateID: pool", "once");
  EXPECT_EQ(call("POST", "/v2/sandboxes", "templateID: pool", "once").headers.get("Should-Retry"),
            "true");
  const net::Response& waited =
      begin("POST", "/v2/sandboxes",
            "{templateID: pool, metadata: {e2b.agents.kruise.io/create-on-no-stock: 'false'}}");
  executor.run_for(1min);
  EXPECT_EQ(slow.status, 504);
  EXPECT_EQ(slow.headers.get("Should-Retry"), "false");
  EXPECT_EQ(waited.status, 429);
  EXPECT_EQ(waited.headers.get("Should-Retry"), "false");
  room = fail(Code::kUnavailable, "not yet");
  EXPECT_FALSE(call("POST", "/v2/sandboxes", "templateID: pool").headers.has("Should-Retry"));
}

TEST_F(ApiTest, AFailedCreateDoesNotUseUpItsKey) {
  create_pool(0, "missing");
  EXPECT_EQ(call("POST", "/v2/sandboxes", "templateID: pool", "once").status, 500);
  remove(kinds::sandbox_set(), "pool");
  create_pool(0);
  EXPECT_EQ(call("POST", "/v2/sandboxes", "templateID: pool", "once").status, 201);
  EXPECT_EQ(sandboxes(true).size(), 1U);
}

TEST_F(ApiTest, PagesStayWholeWhileSandboxesComeAndGo) {
  create_pool(0);
  std::vector<std::string> ids;
  const auto make = [&] {
    return field(call("POST", "/v2/sandboxes", "templateID: pool"), "sandboxID");
  };
  std::generate_n(std::back_inserter(ids), 5, make);
  std::vector<std::string> listed;
  std::string token;
  do {
    const net::Response page = call("GET", "/v2/sandboxes?limit=2&nextToken=" + token);
    for (const Json items = json(page.body); const JsonView item : items.as_array()) {
      listed.insert(listed.begin(), item["sandboxID"].string());
    }
    token = page.headers.get("X-Next-Token");
    EXPECT_EQ(page.headers.get("X-Total-Running"), "5");
    call("DELETE", "/sandboxes/" + listed.front());
    make();
  } while (!token.empty());
  EXPECT_EQ(listed, ids);
}

TEST_F(ApiTest, ALongListArrivesWholeAndInOrder) {
  create_pool(0);
  const std::string body = fmt::format("{{templateID: pool, metadata: {{a: {:x<60000}}}}}", "");
  std::vector<std::string> ids(10);
  for (std::string& id : ids) id = field(call("POST", "/v2/sandboxes", body), "sandboxID");
  const Json items = json(call("GET", "/sandboxes?order=asc").body);
  std::vector<std::string> listed;
  for (const JsonView item : items.as_array()) listed.push_back(item["sandboxID"].string());
  EXPECT_EQ(listed, ids);
}

TEST_F(ApiTest, RequestsThatWaitCannotHoldBodiesWithoutEnd) {
  create_pool(0);
  node.start_time = 20s;
  net::RequestHead head{.method = "POST", .target = "/v2/sandboxes"};
  head.headers.set("X-API-Key", "key");
  const std::string body = R"({"templateID": "pool"})";
  for (int i = 0; i < 17; ++i) {
    const std::string padding(Router::kMostBodyBytes - body.size(), ' ');
    api->requests.spawn(api->router.serve(exchanges.emplace_back(head, body + padding)));
  }
  executor.run_for(21s);
  EXPECT_EQ(exchanges.at(15).response.status, 201);
  EXPECT_EQ(exchanges.at(16).response.status, 429);
  EXPECT_EQ(exchanges.at(16).response.headers.get("Retry-After"), "1");
}

TEST_F(ApiTest, WatchesAreCounted) {
  const std::string target = "/sandbar/v1/objects/secrets?watch=true";
  for (size_t i = 0; i < ObjectApi::kMostWatches; ++i) ASSERT_EQ(begin("GET", target).status, 200);
  EXPECT_EQ(field(call("GET", target), "message"), "the server is at its limit of 1024 watches");
  api->requests.cancel();
  EXPECT_EQ(call("GET", target).status, 200);
}

TEST_F(ApiTest, ATemplateIsServedByItsPoolWhateverThatIsCalled) {
  create(kruise_object("SandboxTemplate", "python", kPlainTemplate));
  create(kruise_object("SandboxSet", "warm", "replicas: 1, templateRef: {name: python}"));
  executor.run_for(1s);
  const std::string member(sandboxes(false).at(0)->uid());
  EXPECT_EQ(field(call("POST", "/v2/sandboxes", "templateID: python"), "templateID"), "python");
  EXPECT_EQ(sandboxes(true).at(0)->uid(), member);
  const Json sized =
      json(call("POST", "/v2/sandboxes", "{templateID: python, memoryMB: 300}").body);
  EXPECT_EQ(JsonView(sized)["memoryMB"].integer(), 300);
}

TEST_F(ApiTest, AFullDiskRefusesCreatesAndNothingElse) {
  create_pool(1);
  const std::string id = field(call("POST", "/v2/sandboxes", "templateID: pool"), "sandboxID");
  room = Error{Code::kNoSpace, "full"};
  EXPECT_EQ(call("POST", "/v2/sandboxes", "templateID: pool").status, 507);
  EXPECT_EQ(call("GET", "/health").status, 503);
  EXPECT_EQ(call("DELETE", "/sandboxes/" + id).status, 204);
}

TEST_F(ApiTest, ApplyRemovesWhatLeftTheManifestAndKeepsWhatOthersWrote) {
  const auto apply = [&](std::string_view data) {
    return field(
        call("POST", "/sandbar/v1/objects",
             fmt::format("{{apiVersion: v1, kind: ConfigMap, metadata: {{name: c}}, data: {}}}",
                         data)),
        "outcome");
  };
  EXPECT_EQ(apply("{a: x, b: x}"), "created");
  EXPECT_EQ(apply("{b: x, a: x}"), "unchanged");
  patch(kinds::config_map(), "c", "data: {theirs: x}");
  EXPECT_EQ(apply("{b: z}"), "configured");
  EXPECT_EQ((*get(kinds::config_map(), "c"))["data"].json(), yaml("{b: z, theirs: x}"));
}

TEST(Requests, NameWhatIsWrongOrUnsupported) {
  const std::pair<const char*, const char*> cases[] = {
      {"templateID: null", "templateID is required"},
      {"timeout: 0", "timeout: must be from 1"},
      {"timeout: 1.5", "timeout: must be of type integer"},
      {"metadata: {a: 1}", "metadata.a: must be of type string"},
      {"envVars: {'': a}", "envVars"},
      {"autoPauseMemory: false", "needs autoPause"},
      {"{autoPause: true, autoPauseMemory: false, autoResume: {enabled: true}}", "autoResume"},
      {"network: {egressProxy: {address: 'a.test:1080'}}", "network.egressProxy"},
      {"network: {exposeLocalhostPorts: false}", "network.exposeLocalhostPorts"},
      {"gpu: 1", "unknown field \"gpu\""},
  };
  const Object valid(
      yaml("{templateID: t, autoPause: false, autoResume: {enabled: false}, network: {}}"));
  ASSERT_TRUE(succeeds(read_new_sandbox(valid.json(), {})));
  for (const auto& [change, message] : cases) {
    EXPECT_TRUE(fails(read_new_sandbox(with(valid, change).json(), {}), Code::kInvalid, message));
  }
  for (const char* query : {"limit=101", "state=asleep", "nextToken=x", "metadata=a", "order=up"}) {
    EXPECT_TRUE(fails(read_list_query({.target = fmt::format("/?{}", query)}, Manner::kE2b),
                      Code::kInvalid, cut(query, '=').first));
  }
}

TEST(Requests, NameWhatIsWrongWithKruisesMetadata) {
  const std::array<const char*, 3> cases[] = {
      {"E/never-timeout", "yes", "true or false"},
      {"E/claim-timeout-seconds", "soon", "count of seconds"},
      {"E/cpu-limit", "0", "more than 0"},
      {"E/image", "a b", "name of an image"},
      {"E/reserve-failed-sandbox-for", "-1s", "negative"},
      {"E/reserve-paused-sandbox-duration", "soon", "not a duration"},
      {"E/csi-volume-name", "v", "are both required"},
      {"E/sandbox-name", "No Name", "cannot be a name"},
      {"E/envd-access-token", "t", "no such extension"},
      {"agents.kruise.io/owner", "me", "reserved"},
      {"sandbar.dev/open-agent", "true", "reserved"},
      {"label:agents.kruise.io/sandbox-id", "other", "reserved"},
      {"label:a", "b c", "value of a label"},
      {"a b", "c", "key of an annotation"},
      {"security.agents.kruise.io/enable-jwt-auth", "true", "JWTs"},
  };
  for (const auto& [given, value, message] : cases) {
    std::string key = given;
    if (key.starts_with("E/")) key.replace(0, 1, "e2b.agents.kruise.io");
    Json body = yaml("templateID: t");
    place(body, {"metadata", key}) = value;
    const auto read = read_new_sandbox(body, {.manner = Manner::kKruise});
    EXPECT_TRUE(fails(read, Code::kInvalid, message));
    EXPECT_TRUE(fails(read, Code::kInvalid, key));
  }
}

RC_GTEST_PROP(Requests, AMetadataFilterSurvivesItsThreeEncodings,
              (const std::string& key, const std::string& value)) {
  using net::percent_encode;
  const std::string pair =
      percent_encode(percent_encode(key)) + "=" + percent_encode(percent_encode(value));
  const auto query =
      read_list_query({.target = "/?metadata=" + percent_encode(pair)}, Manner::kE2b);
  RC_ASSERT(query.value().metadata == StringMap({{key, value}}));
}

TEST(Domains, AreThoseUnderWhichSubdomainsResolve) {
  EXPECT_EQ(domain_for("127.0.0.1:7788"), "localhost:7788");
  EXPECT_EQ(domain_for("127.0.0.10:7788"), "127.0.0.10:7788");
  EXPECT_EQ(domain_for("api.example.com"), "example.com");
}

}  // namespace
}  // namespace sandbar::manager

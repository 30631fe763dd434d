#include "cli/fronts.h"
#include "objects/kruise_pause.h"
#include "support/paper_states.h"

namespace sandbar::cli {
namespace {

class PauseApiTest : public Fronts {
 protected:
  PauseApiTest() {
    node.pod_states = &states;
    create_pool(2);
  }

  // A sandbox with something in it.
  std::string start_one(std::string_view more = "", std::string_view root = "/v2") {
    std::string id = id_in(call(api, "POST", fmt::format("{}/sandboxes", root),
                                fmt::format("{{templateID: pool, {}}}", more)));
    executor.run_for(100ms);
    states.in(pod_of(id)) = {"file", "counter"};
    return id;
  }
  ObjectPtr object_of(std::string_view id) {
    const Listing found = list(kinds::sandbox(), fmt::format("{}={}", kruise::kIdLabel, id));
    return found.items.empty() ? nullptr : found.items.front();
  }
  ObjectPtr pod_of(std::string_view id) {
    return get(kinds::pod(), std::string(object_of(id)->name()));
  }
  std::string contents(std::string_view id) {
    return states.in(pod_of(id)).files + "+" + states.in(pod_of(id)).memory;
  }
  const net::Response& post(std::string_view id, std::string_view action,
                            std::string_view body = "{}", const Fields& fields = {}) {
    return call(api, "POST", fmt::format("/sandboxes/{}/{}", id, action), body, fields);
  }
  std::string shown(std::string_view id, std::string_view name) {
    return field(call(api, "GET", fmt::format("/sandboxes/{}", id)), name);
  }
  size_t count(std::string target) {
    return json(call(api, "GET", std::move(target)).body).as_array().size();
  }
  static std::string_view level_in(const net::Response& response) {
    return response.headers.get("X-Sandbar-State-Level");
  }

  PaperStates states{executor, *store};
  ProcessPtr api = start();
};

TEST_F(PauseApiTest, APausedSandboxOutlivesItsDeadlineAndKeepsItsToken) {
  const std::string id = start_one("timeout: 60");
  const std::string token = shown(id, "envdAccessToken");
  EXPECT_EQ(level_in(post(id, "pause")), "freeze");
  EXPECT_EQ(post(id, "pause").status, 409);
  EXPECT_EQ(post(id, "timeout", "timeout: 5").status, 404);
  EXPECT_EQ(post(id, "fork").status, 409);
  EXPECT_EQ(reach(api, id), 502);
  EXPECT_EQ(count("/v2/sandboxes?state=paused"), 1);
  EXPECT_EQ(count("/v2/sandboxes?state=running") + count("/sandboxes"), 0);
  executor.run_for(24h);
  EXPECT_EQ(shown(id, "stateLevel") + shown(id, "pauseMode"), "memoryfull");

  const net::Response& woken = post(id, "connect", "timeout: 30");
  EXPECT_EQ(woken.status, 201);
  EXPECT_EQ(field(woken, "envdAccessToken"), token);
  EXPECT_EQ(contents(id), "file+counter");
  EXPECT_EQ(reach(api, id), 204);
  EXPECT_EQ(post(id, "resume").status, 409);
  executor.run_for(31s);
  EXPECT_FALSE(object_of(id));
}

TEST_F(PauseApiTest, MemoryFalseDropsTheProcessesAtEitherEnd) {
  const std::string id = start_one("autoPause: true, autoResume: {enabled: true}");
  EXPECT_EQ(level_in(post(id, "pause", "memory: false")), "filesystem");
  EXPECT_EQ(reach(api, id), 502);
  EXPECT_EQ(post(id, "resume", "timeout: 300").status, 201);
  EXPECT_EQ(contents(id), "file+");
  for (const char* level : {"freeze", "memory"}) {
    states.in(pod_of(id)).memory = "counter";
    EXPECT_EQ(level_in(post(id, "pause", "{}", {{"X-Sandbar-State-Level", level}})), level);
    EXPECT_EQ(level_in(post(id, "connect", "{timeout: 300, memory: false}")), "filesystem");
    EXPECT_EQ(contents(id), "file+");
    EXPECT_FALSE(resumes_cold(*object_of(id)));
  }
}

TEST_F(PauseApiTest, WhatFailsIsTakenBack) {
  const std::string id = start_one();
  const std::string end = shown(id, "endAt");
  states.failure = fail(Code::kNoSpace, "the disk is full");
  EXPECT_EQ(field(post(id, "pause", "memory: false"), "message"), "the disk is full");
  executor.run_for(1min);
  EXPECT_EQ(shown(id, "state") + shown(id, "endAt"), "running" + end);
  EXPECT_FALSE(states.is_frozen(pod_of(id)));

  states.failure.reset();
  post(id, "pause", "memory: false");
  states.damaged = true;
  EXPECT_TRUE(field(post(id, "connect", "timeout: 5"), "message").ends_with("is damaged"));
  executor.run_for(24h);
  EXPECT_EQ(shown(id, "state"), "paused");
}

TEST_F(PauseApiTest, ANewDeadlineTakesBackAPauseThatFailedAtTheOldOne) {
  for (const char* action : {"timeout", "connect"}) {
    const std::string id = start_one("timeout: 10, autoPause: true, autoPauseMemory: false");
    states.failure = fail(Code::kNoSpace, "the disk is full");
    executor.run_for(15s);
    EXPECT_EQ(post(id, action, "timeout: 600").status / 100, 2);
    states.failure.reset();
    executor.run_for(5min);
    EXPECT_EQ(shown(id, "state"), "running") << action;
    executor.run_for(6min);
    EXPECT_EQ(shown(id, "state"), "paused") << action;
  }
}

TEST_F(PauseApiTest, ManyRequestsOnManyGatewaysCauseOneWake) {
  const std::string id = start_one(
      "timeout: 10, autoPause: true, autoResume: {enabled: true}, network: {allowPublicTraffic: "
      "false}");
  const Fields token{{"E2B-Traffic-Access-Token", vault.traffic_token(*object_of(id))}};
  executor.run_for(11s);
  EXPECT_EQ(reach(api, id), 403);
  EXPECT_EQ(call(api, "GET", fmt::format("/kruise/{}/49983/health", id)).status, 502);
  EXPECT_EQ(shown(id, "state"), "paused");

  const ProcessPtr other = start_gateway();
  const int64_t generation = object_of(id)->generation();
  std::vector<const net::Response*> answers;
  answers.reserve(50);
  for (int request = 0; request < 50; ++request) {
    answers.push_back(&begin(request % 2 == 0 ? api : other, "GET",
                             fmt::format("/kruise/{}/80/", id), "{}", token));
  }
  executor.run_for(1s);
  for (const net::Response* answer : answers) EXPECT_EQ(answer->status, 204) << answer->body;
  EXPECT_EQ(states.thaws, 1);
  EXPECT_EQ(object_of(id)->generation(), generation + 1);
  executor.run_for(290s);
  EXPECT_EQ(shown(id, "state"), "running");
  executor.run_for(10s);
  EXPECT_EQ(shown(id, "state"), "paused");
}

TEST_F(PauseApiTest, AGatewayThatIsBehindStillServesOneThatWasResumed) {
  const std::string id = start_one();
  post(id, "pause");
  const ProcessPtr gateway = start_gateway();
  gateway->stall();
  post(id, "connect", "timeout: 60");
  EXPECT_EQ(reach(gateway, id), 204);
}

TEST_F(PauseApiTest, RetentionEndsAPausedSandbox) {
  const std::string kept = start_one("timeout: 10, autoPause: true, pausedRetentionSeconds: 3600");
  const std::string lost = start_one("timeout: 10, autoPause: true, pausedRetentionSeconds: 3600");
  executor.run_for(11s);
  EXPECT_NE(shown(kept, "expiresAt"), "");
  EXPECT_EQ(call(api, "PUT", fmt::format("/sandboxes/{}/paused-retention", kept),
                 "pausedRetentionSeconds: null")
                .status,
            204);
  executor.run_for(2h);
  EXPECT_TRUE(object_of(kept));
  EXPECT_FALSE(object_of(lost));
  EXPECT_EQ(states.saved.size(), 1);
}

TEST_F(PauseApiTest, OpenKruiseRepeatsAndGrantsFiveMinutes) {
  const std::string id = start_one("", "/kruise/api");
  const std::string root = fmt::format("/kruise/api/sandboxes/{}/", id);
  const Fields retention{{"x-e2b-kruise-reserve-paused-sandbox-duration", "2h"}};
  for (const char* action : {"pause", "pause", "resume", "resume"}) {
    const bool pauses = action == std::string_view("pause");
    EXPECT_EQ(call(api, "POST", root + action, pauses ? "{}" : "timeout: 10", retention).status,
              204)
        << action;
  }
  executor.run_for(290s);
  call(api, "POST", root + "pause");
  executor.run_for(119min);
  EXPECT_TRUE(object_of(id));
  executor.run_for(2min);
  EXPECT_FALSE(object_of(id));
}

TEST_F(PauseApiTest, SnapshotsAreTemplatesInEitherManner) {
  const std::string id = start_one("envVars: {SECRET: kept}");
  const std::string plain = field(post(id, "snapshots"), "snapshotID");
  EXPECT_EQ(field(post(id, "snapshots", "{name: 'env:v1', memory: false}"), "snapshotID"),
            "default/env:v1");
  const std::string theirs =
      field(call(api, "POST", fmt::format("/kruise/api/sandboxes/{}/snapshots", id)), "snapshotID");
  EXPECT_EQ(count("/snapshots?sandboxID=" + id), 3);
  EXPECT_EQ(count("/snapshots?name=env") + count("/snapshots?sandboxID=none"), 1);
  const std::string_view next = call(api, "GET", "/snapshots?limit=2").headers.get("X-Next-Token");
  EXPECT_EQ(count(fmt::format("/snapshots?nextToken={}", next)), 1);

  for (const auto& [snapshot, kept] :
       {std::pair{plain, "file+counter"}, {"env:v1", "file+"}, {theirs, "file+counter"}}) {
    const std::string clone =
        id_in(call(api, "POST", "/v2/sandboxes", fmt::format("templateID: '{}'", snapshot)));
    EXPECT_EQ(contents(clone), kept);
    EXPECT_NE(node.inits[std::string(pod_of(clone)->uid())].at(0).find("\"SECRET\":\"kept\""),
              std::string::npos);
  }
  EXPECT_EQ(call(api, "DELETE", "/kruise/api/templates/" + theirs).status, 204);
  EXPECT_EQ(count("/snapshots"), 2);
}

TEST_F(PauseApiTest, SnapshotsThatHaveOnlyAnIdAreCounted) {
  const std::string path = fmt::format("/kruise/api/sandboxes/{}/snapshots", start_one());
  replica.reset();  // No controller is to work on these.
  const Object other = with(kruise_object("Checkpoint", "''", "sandboxName: other"),
                            "metadata: {generateName: c-, labels: {sandbar.dev/snapshot: 'true'}}");
  for (int i = 0; i < 10'000; ++i) create(other);
  executor.run_for(1s);
  EXPECT_EQ(field(call(api, "POST", path), "message"),
            "a team has at most 10000 snapshots with an id: delete some");
}

TEST_F(PauseApiTest, ForksAreLikeTheirSourceButForWhoTheyAre) {
  const std::string id =
      start_one("metadata: {job: x}, autoPause: true, network: {allowPublicTraffic: false}");
  const net::Response& reply = post(id, "fork", "{count: 3, timeout: 60}");
  EXPECT_EQ(level_in(reply), "memory");
  std::set<std::string> tokens{vault.traffic_token(*object_of(id))};
  const Json entries = json(reply.body);
  for (const JsonView entry : JsonView(entries).items()) {
    EXPECT_EQ(contents(entry["sandbox"]["sandboxID"].text()), "file+counter");
    tokens.insert(entry["sandbox"]["trafficAccessToken"].string());
  }
  EXPECT_EQ(tokens.size(), 4);
  executor.run_for(61s);
  EXPECT_EQ(count("/v2/sandboxes?state=paused&metadata=job%3Dx"), 3);
  EXPECT_TRUE(list(kruise::checkpoint_kind()).items.empty());
  EXPECT_EQ(post(id, "fork", "count: 101").status, 400);
}

TEST_F(PauseApiTest, OnAClusterAForkTakesWarmMembersAndSaysWhatItKept) {
  states.like_a_cluster = true;
  const std::string id = start_one();
  executor.run_for(1s);
  const net::Response& refused = post(id, "snapshots", "memory: true");
  EXPECT_EQ(refused.status, 400);
  EXPECT_EQ(field(refused, "message"), "memory needs the embedded node");
  node.start_time = 1h;
  const net::Response& reply = post(id, "fork", "count: 2");
  EXPECT_EQ(level_in(reply), "filesystem");
  const Json entries = json(reply.body);
  ASSERT_EQ(JsonView(entries).items().size(), 2);
  for (const JsonView entry : JsonView(entries).items()) {
    ASSERT_TRUE(entry["sandbox"].present()) << reply.body;
    EXPECT_EQ(contents(entry["sandbox"]["sandboxID"].text()), "file+");
  }
}

}  // namespace
}  // namespace sandbar::cli

#include "cli/fronts.h"
#include "net/envd_signature.h"

namespace sandbar::cli {
namespace {

class Replicas : public Fronts {
 protected:
  // From here on the pool is not refilled.
  void stop_controllers() { replica.reset(); }
  const Fields once{{"Idempotency-Key", "once"}};
};

TEST_F(Replicas, AWarmCreateIsOneWriteAndNoRead) {
  create_pool(3);
  const ProcessPtr manager = start();
  const net::Response created =
      call(manager, "POST", "/v2/sandboxes", "{templateID: pool, envVars: {A: hunter2}}");
  EXPECT_EQ(reach(manager, id_in(created)), 204);
  id_in(make(manager, once));
  id_in(call(manager, "POST", "/kruise/api/sandboxes", "{templateID: pool, metadata: {a: b}}"));
  executor.run_for(1min);
  EXPECT_EQ(manager->line.writes, std::vector<std::string>(3, "update sandboxes"));
  EXPECT_EQ(manager->line.reads, 0U);
  for (const Kind* kind : {&kinds::sandbox(), &kinds::pod()}) {
    for (const ObjectPtr& object : list(*kind).items) {
      for (const std::string& secret :
           {std::string("hunter2"), field(created, "envdAccessToken")}) {
        EXPECT_EQ(to_json(object->json()).find(secret), std::string::npos);
      }
    }
  }
}

TEST_F(Replicas, ThoseThatKnowOfEachOtherLoseNoRace) {
  create_pool(300);
  const std::array<ProcessPtr, 3> managers{start(), start(), start()};
  for (const ProcessPtr& manager : managers) id_in(make(manager));
  executor.run_for(1s);
  for (const ProcessPtr& manager : managers) {
    manager->stall();
    manager->line.writes.clear();
  }
  for (int turn = 0; turn < 180; ++turn) id_in(make(managers.at(turn % 3)));
  for (const ProcessPtr& manager : managers) EXPECT_EQ(manager->line.writes.size(), 60U);
}

TEST_F(Replicas, OneThatLosesEveryRaceButTheLastStillUsesThePoolAndNeverSleeps) {
  create_pool(40);
  stop_controllers();
  const ProcessPtr quick = start();
  const ProcessPtr stale = start();
  stale->stall();
  for (int made = 0; made < 39; ++made) id_in(make(quick));
  const Time before = executor.now();
  id_in(make(stale));
  EXPECT_EQ(executor.now(), before);
  EXPECT_EQ(sandboxes(true).size(), 40U);
  EXPECT_EQ(sandboxes(false).size(), 0U);
  EXPECT_EQ(stale->line.reads, 0U);
}

TEST_F(Replicas, ABurstOverSlowLinesGivesEachSandboxOneOwner) {
  create_pool(60);
  const std::array<ProcessPtr, 3> managers{start(), start(), start()};
  for (const ProcessPtr& manager : managers) {
    manager->line.most_latency = 20ms;
    manager->line.most_lag = 200ms;
  }
  create(kruise_object("SandboxClaim", "claim", "templateName: pool, replicas: 20"));
  std::vector<const net::Response*> answers;
  answers.reserve(90);
  for (int turn = 0; turn < 90; ++turn) {
    answers.push_back(&begin(managers.at(turn % 3), "POST", "/v2/sandboxes", "templateID: pool"));
  }
  executor.run_for(20s);
  std::set<std::string> told;
  for (const net::Response* answer : answers) told.insert(id_in(*answer));
  std::set<std::string> stored;
  for (const ObjectPtr& sandbox : list(kinds::sandbox(), kruise::kIdLabel).items) {
    stored.insert(kruise::id_of(*sandbox));
  }
  EXPECT_EQ(told.size(), 90U);
  EXPECT_EQ(told, stored);
  EXPECT_EQ(sandboxes(true).size(), 110U);
}

TEST_F(Replicas, ANewSandboxIsEverywhereAtOnce) {
  // From a pool that the others know, and then one that they have never seen.
  for (const int warm : {1, 0}) {
    create_pool(warm);
    const ProcessPtr maker = start();
    std::array<ProcessPtr, 7> stale;
    for (ProcessPtr& process : stale) (process = start())->stall();
    const ProcessPtr gateway = start_gateway();
    gateway->stall();

    const net::Response created = make(maker);
    const std::string id = id_in(created);
    const std::string path = "/sandboxes/" + id;
    EXPECT_EQ(reach(gateway, id), 204);
    EXPECT_EQ(reach(gateway, id), 204);
    EXPECT_EQ(gateway->line.reads, warm == 1 ? 1U : 2U);
    EXPECT_EQ(reach(stale[0], fmt::format("default--{}", sandboxes(true).at(0)->name())), 204);
    const std::string signature =
        net::envd_signature("/a", "read", "", field(created, "envdAccessToken"), std::nullopt);
    EXPECT_EQ(
        call(stale[1], "GET", "/files?path=/a&signature=" + net::percent_encode(signature)).status,
        204);
    EXPECT_EQ(call(stale[2], "GET", "/v2/sandboxes").headers.get("X-Total-Running"), "1");
    EXPECT_EQ(field(call(stale[3], "POST", "/v2" + path + "/connect"), "envdAccessToken"),
              field(created, "envdAccessToken"));
    EXPECT_EQ(call(stale[4], "POST", path + "/timeout", "timeout: 1000").status, 204);
    executor.run_for(400s);
    EXPECT_EQ(call(stale[3], "GET", path).status, 200) << "it went by the end that it had cached";
    EXPECT_EQ(call(stale[5], "DELETE", path).status, 204);
    EXPECT_EQ(call(stale[3], "GET", path).status, 404);
    EXPECT_EQ(call(stale[6], "DELETE", path).status, 404);
    remove(kinds::sandbox_set(), "pool");
    executor.run_for(1s);
  }
}

TEST_F(Replicas, MadeUpIdsCostTheStoreNextToNothingAndHideNoRealOne) {
  create_pool(2);
  const ProcessPtr manager = start();
  const ProcessPtr gateway = start_gateway();
  const std::string killed = id_in(make(manager));
  call(manager, "DELETE", "/sandboxes/" + killed);
  executor.run_for(1s);
  gateway->stall();
  const std::string id = id_in(make(manager));
  for (int guess = 0; guess < 300; ++guess) {
    for (const std::string& wrong :
         {random_name(executor, 20), killed, fmt::format("{}{}", guess, id)}) {
      ASSERT_EQ(reach(gateway, wrong), 502);
    }
  }
  EXPECT_EQ(gateway->line.reads, 0U);
  for (int guess = 0; guess < 300; ++guess) {
    ASSERT_EQ(reach(gateway, fmt::format("default--n{}", guess)), 502);
  }
  EXPECT_LE(gateway->line.reads, 20U);
  EXPECT_EQ(reach(gateway, id), 204);
}

TEST_F(Replicas, AStoreOutOfReachLeavesWhatIsCachedAndDeniesNothingElse) {
  create_pool(2);
  const ProcessPtr maker = start();
  const ProcessPtr cut_off = start();
  const std::string known = id_in(make(maker));
  executor.run_for(1s);
  cut_off->stall();
  cut_off->line.most_latency = 1h;
  const std::string unknown = id_in(make(maker));
  EXPECT_EQ(reach(cut_off, known), 204);
  EXPECT_EQ(call(cut_off, "GET", "/sandboxes/" + known).status, 200);
  EXPECT_EQ(reach(cut_off, unknown), 503);
  EXPECT_EQ(call(cut_off, "GET", "/sandboxes/" + unknown).status, 503);
}

TEST_F(Replicas, AnIdempotencyKeyHoldsOnOneThatHasSeenNothing) {
  for (const int warm : {20, 0}) {
    create_pool(warm);
    const std::array<ProcessPtr, 3> managers{start(), start(), start()};
    managers[1]->stall();
    managers[2]->stall();
    const net::Response first = make(managers[0], once);
    EXPECT_EQ(make(managers[1], once).body, first.body);
    EXPECT_EQ(
        field(call(managers[2], "POST", "/v2/sandboxes", "{templateID: pool, timeout: 9}", once),
              "error_code"),
        "idempotency_request_mismatch");
    EXPECT_EQ(sandboxes(true).size(), 1U);
    call(managers[0], "DELETE", "/sandboxes/" + id_in(first));
    remove(kinds::sandbox_set(), "pool");
    executor.run_for(1s);
  }
}

TEST_F(Replicas, TwoThatGetOneKeyAtOnceMakeOneSandbox) {
  create_pool(0);
  const ProcessPtr one = start();
  const ProcessPtr other = start();
  one->line.most_latency = other->line.most_latency = 5ms;
  const net::Response& first = begin(one, "POST", "/v2/sandboxes", "templateID: pool", once);
  const net::Response& second = begin(other, "POST", "/v2/sandboxes", "templateID: pool", once);
  executor.run_for(1s);
  EXPECT_EQ(id_in(first), id_in(second));
  EXPECT_EQ(sandboxes(true).size(), 1U);
}

TEST_F(Replicas, OneWhoseWatchHasStoppedGivesUpNoSandboxThatHasStarted) {
  create_pool(0);
  node.start_time = 2s;
  const std::array<ProcessPtr, 3> managers{start(), start(), start()};
  const net::Response& first =
      begin(managers[0], "POST", "/v2/sandboxes", "templateID: pool", once);
  executor.run_for(1s);
  managers[1]->stall();
  managers[2]->stall();
  const net::Response& early =
      begin(managers[1], "POST", "/v2/sandboxes", "templateID: pool", once);
  executor.run_for(2s);
  const Time asked = executor.now();
  EXPECT_EQ(id_in(make(managers[2], once)), id_in(first));
  EXPECT_EQ(executor.now(), asked);
  executor.run_for(1min);
  EXPECT_EQ(id_in(early), id_in(first));
  EXPECT_EQ(sandboxes(true).size(), 1U);
}

TEST_F(Replicas, AMemberThatFailedAnswersForNoKeyElsewhere) {
  create_pool(1);
  node.deaf.insert(pod_address_of(*sandboxes(false).at(0), vault).uid);
  patch(kinds::sandbox_set(), "pool",
        "spec: {updateStrategy: {maxUnavailable: 0}, template: {spec: {containers: [{name: main, "
        "image: missing}]}}}");
  const ProcessPtr one = start();
  const ProcessPtr other = start();
  EXPECT_EQ(make(one, once).status, 500);
  executor.run_for(1s);
  EXPECT_EQ(make(other, once).status, 500);
}

TEST_F(Replicas, OneThatDiesAfterItsWriteLeaksNothingForGood) {
  const std::string endless = "metadata: {e2b.agents.kruise.io/never-timeout: 'true'}";
  for (const int warm : {1, 0}) {
    create_pool(warm);
    for (const std::string& wish : {std::string("timeout: 60"), endless}) {
      for (const bool repeated : {false, true}) {
        const std::string body = fmt::format("{{templateID: pool, {}}}", wish);
        ProcessPtr doomed = start();
        doomed->line.most_latency = 1s;
        begin(doomed, "POST", "/v2/sandboxes", body, once);
        while (doomed->line.writes.empty()) executor.run_for(1ms);
        doomed.reset();
        executor.run_for(1s);
        if (repeated) id_in(call(start(), "POST", "/v2/sandboxes", body, once));
        EXPECT_EQ(sandboxes(true).size(), 1U);
        executor.run_for(10min);
        const std::vector<ObjectPtr> left = sandboxes(true);
        EXPECT_EQ(left.size(), repeated && wish == endless ? 1U : 0U) << warm << body;
        for (const ObjectPtr& kept : left) remove(kinds::sandbox(), std::string(kept->name()));
      }
    }
    remove(kinds::sandbox_set(), "pool");
  }
}

TEST_F(Replicas, ClaimsPastTheLimitsWaitTheirTurn) {
  create_pool(0);
  FrontOptions options = usual();
  options.claims_at_once = 1;
  options.creates_per_second = 2;
  const ProcessPtr manager = start(options);
  for (int turn = 0; turn < 6; ++turn) begin(manager, "POST", "/v2/sandboxes", "templateID: pool");
  executor.run_for(1100ms);
  EXPECT_EQ(sandboxes(true).size(), 4U);
  executor.run_for(1s);
  for (const PlainExchange& exchange : exchanges) id_in(exchange.response);
}

TEST_F(Replicas, NothingIsServedBeforeTheCachesHaveFilled) {
  const auto early = std::make_unique<Process>(*this, usual());
  for (const char* target : {"/health", "/kruise/abc/80/"}) {
    const net::Response refusal = call(early, "GET", target);
    EXPECT_EQ(refusal.status, 503);
    EXPECT_EQ(refusal.headers.get("Retry-After"), "1");
  }
}

TEST_F(Replicas, AGatewayServesNoApiAndAnAbsentDialectNeedsNoCache) {
  EXPECT_EQ(call(start_gateway(), "GET", "/v2/sandboxes").status, 400);
  FrontOptions options = usual();
  options.dialects.clear();
  const auto bare = std::make_unique<Process>(*this, options);
  EXPECT_TRUE(bare->caches.wait_synced().await_ready());
  bare->front.start();
  EXPECT_EQ(call(bare, "GET", "/health").status, 200);
  EXPECT_EQ(make(bare).status, 501);
}

}  // namespace
}  // namespace sandbar::cli

#include "objects/kruise.h"
#include "support/world.h"

namespace sandbar {
namespace {

class PoolTest : public World {
 protected:
  int64_t pool_status(std::string_view field) {
    return get(kinds::sandbox_set(), "pool")->status()[field].integer(-1);
  }
  Result<ObjectPtr> claim_with(Replica& claimer, kruise::Order order = {}) {
    order.ready_by = executor.now() + 30s;
    order.source = get(kinds::sandbox_set(), "pool");
    return executor.finish(claimer.controllers.allocator().claim(std::move(order)));
  }
  ObjectPtr apply_claim(std::string_view spec, Duration wait) {
    create(kruise_object("SandboxClaim", "claim", fmt::format("templateName: pool, {}", spec)));
    return claim_after(wait);
  }
  ObjectPtr claim_after(Duration wait) {
    executor.run_for(wait);
    return get(kinds::sandbox_claim(), "claim");
  }
  static std::string_view completion(const ObjectPtr& claim) {
    return find_condition(claim->status(), "Completed")["reason"].text();
  }
};

TEST_F(PoolTest, FillsScalesAndSparesWhatIsClaimed) {
  create_pool(150);
  EXPECT_EQ(pool_status("availableReplicas"), 150);
  ASSERT_TRUE(succeeds(claim_with(*replica)));
  executor.run_for(1s);
  EXPECT_EQ(sandboxes(false).size(), 150U);
  patch(kinds::sandbox_set(), "pool", "spec: {replicas: 2}");
  executor.run_for(1s);
  EXPECT_EQ(pool_status("replicas"), 2);
  EXPECT_EQ(list(kinds::pod()).items.size(), 3U);
  remove(kinds::sandbox_set(), "pool");
  executor.run_for(1s);
  EXPECT_EQ(list(kinds::sandbox()).items.size(), 1U);
  EXPECT_EQ(sandboxes(true).size(), 1U);
}

TEST_F(PoolTest, ARefillYieldsToAStreamOfClaimsUntilThePoolIsHalfEmpty) {
  create_pool(20);
  const auto members_after_claims = [this](int count) {
    for (int i = 0; i < count; ++i) {
      EXPECT_TRUE(succeeds(claim_with(*replica)));
      executor.run_for(10ms);
    }
    return sandboxes(false).size();
  };
  EXPECT_EQ(members_after_claims(9), 11U);
  EXPECT_GT(members_after_claims(4), 10U);
  executor.run_for(1s);
  EXPECT_EQ(sandboxes(false).size(), 20U);
}

TEST_F(PoolTest, AWarmClaimIsOneWriteAndKeepsItsSecretsOutOfIt) {
  create_pool(2);
  const uint64_t before = writes();
  const ObjectPtr box = claim_with(*replica, {.env = {{"TOKEN", "hunter2"}}}).value();
  EXPECT_EQ(writes(), before + 1);
  EXPECT_EQ(to_json(box->json()).find("hunter2"), std::string::npos);
  executor.run_for(1min);
  const auto& inits = node.inits[pod_address_of(*box, vault).uid];
  ASSERT_EQ(inits.size(), 1U);
  EXPECT_NE(inits[0].find(R"("TOKEN":"hunter2")"), std::string::npos);
  EXPECT_NE(inits[0].find(vault.access_token(*box)), std::string::npos);
  EXPECT_EQ(node.inits.size(), 1U) << "an unclaimed member was initialised";
}

TEST_F(PoolTest, TwoReplicasNeverGiveOutOneMemberTwice) {
  create_pool(6);
  Replica other(*this);
  executor.run_for(0s);
  std::set<std::string> given;
  // No event is delivered in between, so each replica keeps picking what the other has taken.
  for (int turn = 0; turn < 8; ++turn) {
    given.emplace(claim_with(turn % 2 == 0 ? *replica : other).value()->uid());
  }
  EXPECT_EQ(given.size(), 8U);
}

TEST_F(PoolTest, AMemberWithADeadAgentIsDroppedForTheNext) {
  create_pool(1);
  const ObjectPtr broken = sandboxes(false).at(0);
  node.deaf.insert(pod_address_of(*broken, vault).uid);
  EXPECT_NE(claim_with(*replica).value()->uid(), broken->uid());
  EXPECT_EQ(get(kinds::sandbox(), std::string(broken->name())), nullptr);
}

TEST_F(PoolTest, ARefusedClaimLeavesItsMemberInStock) {
  create_pool(1);
  EXPECT_TRUE(fails(claim_with(*replica, {.labels = {{"bad key", ""}}}), Code::kInvalid));
  EXPECT_TRUE(succeeds(claim_with(*replica, {.create_on_no_stock = false})));
}

TEST_F(PoolTest, AColdStartThatFailsSaysWhyAndLeavesNothing) {
  create_pool(0, "missing");
  EXPECT_TRUE(fails(claim_with(*replica), Code::kInternal, "ErrImagePull: no such image"));
  executor.run_for(1s);
  EXPECT_EQ(list(kinds::sandbox()).items.size() + list(kinds::pod()).items.size(), 0U);
}

TEST_F(PoolTest, MembersThatKeepDyingAreReplacedSlowly) {
  create_pool(1, "crashing");
  executor.run_for(5min);
  const uint64_t before = writes();
  executor.run_for(5min);
  EXPECT_GT(writes(), before);
  EXPECT_LT(writes() - before, 250U);
  EXPECT_EQ(find_condition(get(kinds::sandbox_set(), "pool")->status(), "ReplicaFailure")["message"]
                .text(),
            "its containers ended");
}

TEST_F(PoolTest, ANewTemplateReplacesMembersWithinTheBudget) {
  const auto use_image = [&](std::string_view image) {
    patch(kinds::sandbox_set(), "pool",
          fmt::format("spec: {{template: {{spec: {{containers: [{{name: main, image: {}}}]}}}}}}",
                      image));
    executor.run_for(1min);
  };
  create_pool(10);
  use_image("missing");
  EXPECT_EQ(pool_status("availableReplicas"), 8);
  EXPECT_EQ(pool_status("updatedReplicas"), 2);
  EXPECT_TRUE(condition_holds(get(kinds::sandbox_set(), "pool")->status(), "ReplicaFailure"));
  use_image("newer");
  EXPECT_EQ(pool_status("updatedAvailableReplicas"), 10);
  EXPECT_EQ(sandboxes(false).size(), 10U);
  EXPECT_FALSE(condition_holds(get(kinds::sandbox_set(), "pool")->status(), "ReplicaFailure"));
}

TEST_F(PoolTest, AClaimTakesItsNumberAndItsSandboxesOutliveIt) {
  create_pool(3);
  const ObjectPtr claim = apply_claim("replicas: 70, ttlAfterCompleted: 1m, labels: {job: a}", 5s);
  EXPECT_EQ(completion(claim), "AllReplicasClaimed");
  EXPECT_EQ(claim->status()["claimedReplicas"].integer(), 70);
  EXPECT_EQ(claim_after(1min), nullptr);
  EXPECT_EQ(list(kinds::sandbox(), "job=a,agents.kruise.io/claim-name=claim").items.size(), 70U);
  EXPECT_EQ(list(kinds::pod(), "job=a").items.size(), 70U);
}

TEST_F(PoolTest, AClaimThatIsInterruptedTakesNoMoreThanItsNumber) {
  create_pool(2);
  apply_claim("replicas: 5", PaperNode::kStartTime / 2);
  ASSERT_EQ(sandboxes(true).size(), 5U);
  restart();
  EXPECT_EQ(completion(claim_after(5s)), "AllReplicasClaimed");
  EXPECT_EQ(sandboxes(true).size(), 5U);
  EXPECT_EQ(node.inits.size(), 5U);
}

TEST_F(PoolTest, AClaimThatMayNotCreateWaitsForStock) {
  create_pool(0);
  const ObjectPtr waiting = apply_claim("replicas: 3, createOnNoStock: false", 10s);
  EXPECT_EQ(waiting->status()["phase"].text(), "Claiming");
  patch(kinds::sandbox_set(), "pool", "spec: {replicas: 1}");
  EXPECT_EQ(completion(claim_after(1s)), "AllReplicasClaimed");
  EXPECT_EQ(sandboxes(true).size(), 3U);
}

TEST_F(PoolTest, AClaimCountsWhatItsOwnerHasAlreadyRemoved) {
  create_pool(1);
  node.start_time = 1s;
  apply_claim("replicas: 2, createOnNoStock: false", 100ms);
  remove(kinds::sandbox(), std::string(sandboxes(true).at(0)->name()));
  EXPECT_EQ(completion(claim_after(10s)), "AllReplicasClaimed");
  EXPECT_EQ(sandboxes(true).size(), 1U);
}

TEST_F(PoolTest, ARestartDoesNotDeliverWhatWasNeverReady) {
  create_pool(0, "unready");
  apply_claim("claimTimeout: 5s", 1s);
  restart();
  EXPECT_EQ(completion(claim_after(5s)), "TimeoutReached");
  EXPECT_EQ(sandboxes(true).size(), 0U);
}

TEST_F(PoolTest, AWaitingClaimEndsWithItsSet) {
  create_pool(0);
  apply_claim("createOnNoStock: false", 1s);
  remove(kinds::sandbox_set(), "pool");
  EXPECT_EQ(completion(claim_after(1ms)), "SandboxSetNotFound");
}

TEST_F(PoolTest, VariablesThatNoAgentWouldTakeAreRefused) {
  create_pool(0);
  patch(kinds::sandbox_set(), "pool",
        "spec: {template: {metadata: {annotations: {sandbar.dev/agent: ''}}}}");
  EXPECT_TRUE(fails(claim_with(*replica, {.env = {{"A", "b"}}}), Code::kInvalid, "no agent"));
}

TEST_F(PoolTest, AClaimTimesOutWithTheCause) {
  create_pool(0, "missing");
  const ObjectPtr claim = apply_claim("claimTimeout: 3s, reserveFailedSandbox: true", 4s);
  EXPECT_EQ(completion(claim), "TimeoutReached");
  EXPECT_TRUE(condition_holds(claim->status(), "TimedOut"));
  EXPECT_TRUE(claim->status()["message"].text().ends_with("no such image"));
  EXPECT_EQ(claim->status()["claimedReplicas"].integer(-1), 0);
  EXPECT_EQ(list(kinds::sandbox(), kruise::kReservedLabel).items.size(), 2U);
}

TEST_F(PoolTest, AClaimOnNoSetEndsAtOnce) {
  EXPECT_EQ(completion(apply_claim("replicas: 1", 1ms)), "SandboxSetNotFound");
}

}  // namespace
}  // namespace sandbar

#include "objects/kruise.h"
#include "support/remote_store.h"
#include "support/world.h"

namespace sandbar {
namespace {

// Shows each claim with a patch that admission would have refused.
class UnadmittingStore final : public Store {
 public:
  UnadmittingStore(Store& store, const StringMap& patches) : store_(store), patches_(patches) {}

  Subscription watch(const Kind& kind, ListOptions options, Watcher watcher) override {
    watcher.written = [this, written = watcher.written](const ObjectPtr& object) {
      const auto patch = patches_.find(object->name());
      written(patch == patches_.end() ? object
                                      : std::make_shared<Object>(with(*object, patch->second)));
    };
    return store_.watch(kind, std::move(options), std::move(watcher));
  }
  Task<Result<ObjectPtr>> get(const Kind& kind, Key key) override { return store_.get(kind, key); }
  Task<Result<Listing>> list(const Kind& kind, ListOptions options) override {
    return store_.list(kind, options);
  }
  Task<Result<ObjectPtr>> create(const Kind& kind, Object object) override {
    return store_.create(kind, object);
  }
  Task<Result<ObjectPtr>> update(const Kind& kind, Object object) override {
    return store_.update(kind, object);
  }
  Task<Result<ObjectPtr>> update_status(const Kind& kind, Object object) override {
    return store_.update_status(kind, object);
  }
  Task<Result<ObjectPtr>> patch(const Kind& kind, Key key, Json patch) override {
    return store_.patch(kind, key, patch);
  }
  Task<Result<>> remove(const Kind& kind, Key key, DeleteOptions options) override {
    return store_.remove(kind, key, options);
  }

 private:
  Store& store_;
  const StringMap& patches_;
};

// A claim controller by itself, across a network from the store.
class RemoteClaims : public World {
 protected:
  struct Leader {
    explicit Leader(RemoteClaims& test)
        : lax(*test.store, test.spoiled),
          line(test.executor, lax),
          caches(test.executor, line),
          context{test.executor, caches,      test.node,    test.connections,
                  test.vault,    test.events, test.settings},
          agents(context),
          allocator(context, agents),
          rush(test.executor),
          claims(context, allocator, rush) {}
    UnadmittingStore lax;
    RemoteStore line;
    Caches caches;
    Context context;
    AgentInit agents;
    kruise::Allocator allocator;
    Rush rush;
    kruise::ClaimController claims;
  };

  void fill_pool_and_stop_controllers(int replicas) {
    create_pool(replicas);
    replica.reset();
  }
  void ask_for(int replicas) {
    create(kruise_object("SandboxClaim", "claim",
                         fmt::format("templateName: pool, replicas: {}", replicas)));
  }
  std::string completion() {
    return find_condition(get(kinds::sandbox_claim(), "claim")->status(), "Completed")["reason"]
        .string();
  }

  StringMap spoiled;  // Patches, by a claim's name.
};

TEST_F(RemoteClaims, AClaimForNCostsNPlusTwoWrites) {
  fill_pool_and_stop_controllers(120);
  Leader leader(*this);
  executor.run_for(0s);
  leader.line.most_latency = 10ms;
  leader.line.most_lag = 100ms;
  leader.claims.start();
  ask_for(120);
  executor.run_for(5s);
  EXPECT_EQ(completion(), "AllReplicasClaimed");
  EXPECT_EQ(leader.line.writes.size(), 122U);
  EXPECT_EQ(leader.line.reads, 0U);
}

TEST_F(RemoteClaims, ANewLeaderWithAStaleCacheTakesOnlyWhatIsMissing) {
  fill_pool_and_stop_controllers(200);
  auto first = std::make_unique<Leader>(*this);
  Leader second(*this);
  executor.run_for(0s);
  second.line.stalled.insert(&kinds::sandbox());
  first->line.most_latency = 100ms;
  first->claims.start();
  ask_for(60);
  while (first->line.writes.size() < 20) executor.run_for(1ms);
  first.reset();
  second.claims.start();
  executor.run_for(5s);
  EXPECT_EQ(completion(), "AllReplicasClaimed");
  EXPECT_EQ(sandboxes(true).size(), 60U);
}

TEST_F(RemoteClaims, ALeaderThatComesAfterTheDeadlineLeavesNoSandboxHalfClaimed) {
  fill_pool_and_stop_controllers(0);
  auto first = std::make_unique<Leader>(*this);
  executor.run_for(0s);
  first->claims.start();
  ask_for(2);
  executor.run_for(1s);
  first.reset();
  executor.run_for(2min);
  ASSERT_EQ(sandboxes(true).size(), 2U);
  Leader second(*this);
  executor.run_for(0s);
  second.claims.start();
  executor.run_for(1s);
  EXPECT_EQ(completion(), "TimeoutReached");
  EXPECT_EQ(sandboxes(true).size(), 0U);
}

TEST_F(RemoteClaims, TheTimeThatAChangeInPlaceTakesIsNotPartOfALifetime) {
  create_pool(1);
  Object member = *sandboxes(false).at(0);
  const kruise::Order order{.image = "slow", .lifetime = 30s, .ready_by = executor.now() + 5min};
  ASSERT_TRUE(succeeds(kruise::sign_over(member, order, replica->context, "me")));
  EXPECT_EQ(time_of(member.spec()["shutdownTime"]), order.ready_by + 30s);
  EXPECT_EQ(member.annotation(kruise::kProvisionalAnnotation), "true");
}

TEST_F(RemoteClaims, AClaimThatWasNeverAdmittedSaysWhatIsWrongAndHoldsUpNoOther) {
  fill_pool_and_stop_controllers(2);
  const StringMap faults{{"claimTimeout", "soon"},
                         {"waitReadyTimeout", "0s"},
                         {"ttlAfterCompleted", "''"},
                         {"shutdownTime", "never"},
                         {"replicas", "-1"},
                         {"annotations", "{sandbar.dev/open-agent: 'true'}"},
                         {"inplaceUpdate", "{resources: {limits: {gpu: 1}}}"}};
  Leader leader(*this);
  executor.run_for(0s);
  leader.claims.start();
  for (const auto& [field, value] : faults) {
    spoiled[to_lower(field)] = fmt::format("spec: {{{}: {}}}", field, value);
    create(kruise_object("SandboxClaim", to_lower(field), "templateName: pool"));
  }
  ask_for(1);
  executor.run_for(1s);
  for (const auto& [field, value] : faults) {
    const ObjectPtr claim = get(kinds::sandbox_claim(), to_lower(field));
    const JsonView ended = find_condition(claim->status(), "Completed");
    EXPECT_EQ(ended["reason"].text(), "InvalidSpec") << field;
    EXPECT_NE(ended["message"].text().find("spec." + field), std::string::npos) << field;
  }
  EXPECT_EQ(completion(), "AllReplicasClaimed");
  EXPECT_EQ(sandboxes(true).size(), 1U);
}

TEST_F(RemoteClaims, AClaimDoesNotEndForASetThatTheCacheHasYetToShow) {
  Leader leader(*this);
  executor.run_for(0s);
  leader.line.stalled.insert(&kinds::sandbox_set());
  fill_pool_and_stop_controllers(1);
  leader.claims.start();
  ask_for(1);
  executor.run_for(1s);
  EXPECT_EQ(completion(), "AllReplicasClaimed");
}

}  // namespace
}  // namespace sandbar

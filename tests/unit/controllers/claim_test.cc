#include "objects/kruise.h"
#include "support/remote_store.h"
#include "support/world.h"

namespace sandbar {
namespace {

// A claim controller by itself, across a network from the store.
class RemoteClaims : public World {
 protected:
  struct Leader {
    explicit Leader(RemoteClaims& test)
        : line(test.executor, *test.store),
          caches(test.executor, line),
          context{test.executor, caches,      test.node,    test.connections,
                  test.vault,    test.events, test.settings},
          agents(context),
          allocator(context, agents),
          claims(context, allocator) {}
    RemoteStore line;
    Caches caches;
    Context context;
    AgentInit agents;
    kruise::Allocator allocator;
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

#include "gateway/sandbox_waker.h"

#include "controllers/agentsandbox_world.h"

namespace sandbar::gateway {
namespace {

using agentsandbox::sandbox_kind;

class Waking : public agentsandbox::AgentSandboxWorld {
 protected:
  struct GatewayReplica {
    GatewayReplica(Waking& world, unsigned seed)
        : remote(world.executor, *world.store, seed),
          caches(world.executor, remote),
          waker({world.executor, caches, world.node, world.connections, world.vault, world.events,
                 world.settings}) {}
    RemoteStore remote;
    Caches caches;
    SandboxWaker waker;
  };

  Waking() {
    create_and_settle(with(running(sandbox_kind(), "box"),
                           "metadata: {annotations: {sandbar.dev/suspend-after-idle: 1m}}"));
  }
  Result<SandboxWaker::Visit> visit(GatewayReplica& gateway, std::string name = "box") {
    return executor.finish(gateway.waker.visit({.sandbox = {"default", std::move(name)}}));
  }
  bool has_pod(const SandboxWaker::Visit& visit) {
    const ObjectPtr pod = get(kinds::pod(), "box");
    return pod && !pod->deleting() && pod->uid() == visit.pod->uid();
  }

  GatewayReplica one{*this, 1};
  GatewayReplica other{*this, 2};
};

TEST_F(Waking, HoldsRequestsWhileOneWriteWakesTheSandbox) {
  settle(2min);
  ASSERT_FALSE(get(kinds::pod(), "box"));
  one.remote.most_latency = 5ms;
  std::deque<Slot<Result<SandboxWaker::Visit>>> visits;
  TaskGroup requests;
  while (visits.size() < 20) {
    requests.spawn(
        fill_slot(visits.emplace_back(executor), one.waker.visit({.sandbox = {"default", "box"}})));
  }
  for (auto& slot : visits) EXPECT_TRUE(has_pod(executor.finish(slot.take()).value()));
  EXPECT_EQ(one.remote.writes.size(), 1);
}

TEST_F(Waking, KeepsASandboxUpForALongRequestOnAnyReplica) {
  std::optional lasting(visit(other).value());
  settle(1h);
  EXPECT_TRUE(has_pod(*lasting));
  EXPECT_LE(other.remote.writes.size(), 4 * 60);
  lasting.reset();
  settle(59s);
  EXPECT_TRUE(get(kinds::pod(), "box"));
  settle(17s);
  EXPECT_FALSE(get(kinds::pod(), "box"));
}

TEST_F(Waking, NeverHandsOutAPodThatIsAboutToBeSuspended) {
  for (RemoteStore* remote : {&one.remote, &other.remote, &leader->remote}) {
    remote->most_latency = 100ms;
    remote->most_lag = 300ms;
  }
  std::set<std::string> pods;
  for (int round = 0; round < 60; ++round) {
    std::optional request(visit(round % 2 == 0 ? one : other).value());
    pods.emplace(request->pod->uid());
    settle(2s);
    EXPECT_TRUE(has_pod(*request)) << round;
    request.reset();
    settle(72s + round * 40ms);  // Around the moment at which it is suspended.
  }
  EXPECT_GT(pods.size(), 5);
  EXPECT_LT(pods.size(), 60);
}

TEST_F(Waking, WakesNoSandboxThatDidNotAskAndReachesNoMember) {
  create(running(sandbox_kind(), "plain", "operatingMode: Suspended"));
  warm(1);
  EXPECT_TRUE(fails(visit(one, "plain"), Code::kNotFound, "Sandbox is suspended"));
  EXPECT_TRUE(
      fails(visit(one, std::string(members().at(0)->name())), Code::kNotFound, "unclaimed"));
  EXPECT_TRUE(one.remote.writes.empty());

  settle(2min);
  node.start_time = 1h;
  EXPECT_TRUE(fails(visit(one), Code::kTimeout, "wake sandbox default/box"));
}

}  // namespace
}  // namespace sandbar::gateway

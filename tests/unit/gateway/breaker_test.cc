#include <deque>

#include "gateway/gateway.h"
#include "support/helpers.h"
#include "support/plain_exchange.h"
#include "support/virtual_executor.h"

namespace sandbar::gateway {
namespace {

class EveryRoute final : public Routes {
 public:
  [[nodiscard]] RoutePtr find(std::string_view id) const override {
    return std::make_shared<Route>(Route{std::string(id), {std::string(id)}});
  }
  [[nodiscard]] RoutePtr find_if(const std::function<bool(const Route&)>&) const override {
    return nullptr;
  }
};

// Answers so many requests, and then closes or falls silent.
class ScriptedPod final : public net::Stream {
 public:
  ScriptedPod(Executor& executor, int answers, bool closes)
      : asked_(executor), answers_(answers), closes_(closes) {}

  Task<Result<size_t>> read(std::span<char> buffer) override {
    while (!wanted_ || (answers_ == 0 && !closes_)) co_await asked_.wait();
    if (answers_ == 0) co_return 0;
    --answers_;
    wanted_ = false;
    co_return std::string_view("HTTP/1.1 204 No Content\r\n\r\n")
        .copy(buffer.data(), buffer.size());
  }
  Task<Result<>> write(std::string_view /*bytes*/) override {
    wanted_ = true;
    asked_.notify();
    co_return Result<>();
  }
  void close_write() override {}

 private:
  Signal asked_;
  int answers_;
  bool closes_;
  bool wanted_ = false;
};

// A pod's name says how it behaves.
class BreakerTest : public testing::Test, public PodHost {
 protected:
  Task<Result<net::StreamPtr>> dial(PodAddress pod, uint16_t /*port*/) override {
    if (pod.uid.starts_with("dead")) co_await std::suspend_always();
    const bool stalls = pod.uid.starts_with("stalled");
    co_return net::StreamPtr(std::make_unique<ScriptedPod>(executor, stalls ? 0 : 1, !stalls));
  }

  void open(const Limits& limits) {
    requests.cancel();
    gateway.emplace(executor, *this, connections, limits);
    gateway->add(std::make_unique<EveryRoute>());
  }
  // Its status is 0 while it waits.
  const net::Response& ask(std::string_view id) {
    PlainExchange& exchange =
        exchanges.emplace_back(net::RequestHead{"GET", fmt::format("/kruise/{}/80/", id)});
    requests.spawn(gateway->serve(*gateway->protocol_of(exchange.request()), exchange));
    executor.run_for(0s);
    return exchange.response;
  }
  int count_admitted(std::string_view id) {
    int admitted = 0;
    for (int sent = 0; sent < 100; ++sent) admitted += ask(id).status == 0 ? 1 : 0;
    return admitted;
  }

  VirtualExecutor executor;
  net::ConnectionPool connections{executor};
  std::optional<Gateway> gateway;
  std::deque<PlainExchange> exchanges;
  TaskGroup requests;
};

TEST_F(BreakerTest, StalledSandboxesLeaveRoomForOthers) {
  for (const Limits& limits : {Limits{.connections = 64}, Limits{.requests = 64}}) {
    open(limits);
    EXPECT_EQ(count_admitted("stalled1"), 32);
    EXPECT_EQ(count_admitted("stalled2"), 16);
    const net::Response& refusal = ask("stalled1");
    EXPECT_EQ(refusal.status, 503);
    EXPECT_EQ(refusal.headers.get("Retry-After"), "1");
    EXPECT_EQ(ask("sound").status, 204);
    requests.cancel();
    EXPECT_EQ(count_admitted("stalled1"), 32) << "what the clients held was not given back";
  }
}

TEST_F(BreakerTest, ADeadSandboxHoldsItsShareOfDialsUntilTheyTimeOut) {
  open({.pending = 8});
  const net::Response& first = ask("dead");
  EXPECT_EQ(count_admitted("dead"), 3);
  EXPECT_EQ(ask("sound").status, 204);
  executor.run_for(Carrier::kDialTime);
  EXPECT_EQ(first.status, 502);
  EXPECT_EQ(count_admitted("dead"), 4);
}

TEST_F(BreakerTest, AFullGatewayRefusesEveryone) {
  open({.requests = 2});
  EXPECT_EQ(ask("stalled1").status + ask("stalled2").status, 0);
  EXPECT_EQ(ask("sound").status, 503);
}

TEST_F(BreakerTest, ASecondTryNeedsRoomAmongTheRetries) {
  for (const size_t retries : {1, 0}) {
    open({.retries = retries});
    const std::string id = fmt::format("sound{}", retries);
    EXPECT_EQ(ask(id).status, 204);
    EXPECT_EQ(ask(id).status, retries == 1 ? 204 : 503);
  }
}

}  // namespace
}  // namespace sandbar::gateway

#include "net/loopback.h"

namespace sandbar::net {
namespace {

// More than the kernel's buffers hold.
constexpr size_t kUnreadableBytes = size_t{32} << 20U;

class SlowClients : public LoopbackTest {
 protected:
  Server start(ServerLimits limits) {
    return serve(std::bind_front(&SlowClients::handle, this), limits);
  }

  Task<> handle(Exchange& exchange) {
    ++begun;
    const std::string_view path = exchange.request().path();
    if (path == "/busy") co_return co_await exchange.disconnected();
    const Result<std::string> body = co_await exchange.read_body(kUnreadableBytes);
    Response response = body ? Response() : error_response(body.error());
    if (path == "/large") response.body.resize(kUnreadableBytes);
    const Result<> sent = co_await exchange.respond(std::move(response));
    if (!sent) unsent.push_back(sent.error().code);
  }

  // Gives the connection once its request has reached the handler.
  StreamPtr begin(const Server& server, std::string_view bytes) {
    const int before = begun;
    StreamPtr client = dial(server.address);
    send(*client, bytes);
    run_until([&] { return begun > before; });
    return client;
  }

  int begun = 0;
  std::vector<Code> unsent;
};

TEST_F(SlowClients, EachKindGivesWayAtTheLimitOfConnections) {
  for (const std::string_view stall :
       {"", "GET / HT", "GET / HTTP/1.1\r\n\r\n", "GET / HTTP/1.0\r\n\r\n",
        "PUT / HTTP/1.1\r\nContent-Length: 1\r\n\r\n", "GET /large HTTP/1.1\r\n\r\n"}) {
    const Server server = start({.connections = 1, .grace_time = 0s});
    const StreamPtr slow = dial(server.address);
    send(*slow, stall);
    run_for(20ms);
    EXPECT_EQ(ask(server.address, request("GET", "/")).status, 200) << stall;
    EXPECT_LT(receive_all(*slow).size(), kUnreadableBytes) << stall;
  }
}

TEST_F(SlowClients, TheLongestWaitGivesWayAndOneAtWorkNever) {
  const Server server = start({.connections = 3, .grace_time = 0s});
  const StreamPtr busy = begin(server, "GET /busy HTTP/1.1\r\n\r\n");
  const StreamPtr older = begin(server, "PUT / HTTP/1.1\r\nContent-Length: 1\r\n\r\n");
  const StreamPtr newer = begin(server, "PUT / HTTP/1.1\r\nContent-Length: 1\r\n\r\n");
  const StreamPtr second = begin(server, "GET /busy HTTP/1.1\r\n\r\n");
  EXPECT_TRUE(holds(receive_all(*older), "limit of 3 connections"));
  send(*newer, "xGET /busy HTTP/1.1\r\n\r\n");
  EXPECT_TRUE(receive_head(*newer).starts_with("HTTP/1.1 200"));
  run_until([this] { return begun == 5; });
  EXPECT_EQ(ask(server.address, request("GET", "/")).status, 503);
}

TEST_F(SlowClients, RefusedOnesThatStayKeepNobodyFromBeingTold) {
  const Server server = start({.connections = 0});
  std::vector<StreamPtr> staying;
  for (int i = 0; i < 100; ++i) {
    staying.push_back(dial(server.address));
    ASSERT_TRUE(holds(receive_all(*staying.back()), "Retry-After: 1")) << i;
  }
}

TEST_F(SlowClients, WhatIsHeldForThemIsBounded) {
  const Server server = start({.held_bytes = kUnreadableBytes + 1000});
  const StreamPtr head = dial(server.address);
  send(*head, "GET / HT");
  run_for(20ms);
  const StreamPtr body =
      begin(server, "PUT / HTTP/1.1\r\nContent-Length: 9999\r\n\r\n" + std::string(2000, 'x'));
  const StreamPtr first = begin(server, "GET /large HTTP/1.1\r\n\r\n");
  EXPECT_TRUE(receive_head(*head).starts_with("HTTP/1.1 503"));
  EXPECT_TRUE(receive_head(*body).starts_with("HTTP/1.1 429"));
  EXPECT_EQ(ask(server.address, request("GET", "/large")).body.size(), kUnreadableBytes);
  EXPECT_EQ(unsent, std::vector{Code::kExhausted});
}

TEST_F(SlowClients, AReplyThatIsNeverReadIsGivenUp) {
  const Server server = start({.reply_time = 10ms});
  const StreamPtr client = begin(server, "GET /large HTTP/1.1\r\n\r\n");
  run_until([this] { return !unsent.empty(); });
  EXPECT_EQ(unsent, std::vector{Code::kTimeout});
}

}  // namespace
}  // namespace sandbar::net

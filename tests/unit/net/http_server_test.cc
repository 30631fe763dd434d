#include <sys/resource.h>
#include <unistd.h>

#include "net/loopback.h"

namespace sandbar::net {
namespace {

class HttpServerTest : public LoopbackTest {
 protected:
  Server start(ServerLimits limits = {}) {
    return serve([this](Exchange& exchange) { return handle(exchange); }, limits);
  }

  Task<> handle(Exchange& exchange) {
    const Result<> handled = co_await route(exchange);
    if (!handled) (void)co_await exchange.respond(error_response(handled.error()));
  }

  Task<Result<>> route(Exchange& exchange) {
    const std::string_view path = exchange.request().path();
    if (path == "/throw") throw std::runtime_error("expected by the test");
    if (path == "/refuse") co_return fail(Code::kUnauthenticated, "no key");
    if (path == "/echo") co_return co_await echo_pieces(exchange);
    if (path == "/unfinished") {
      CO_TRY(co_await exchange.start(200, Headers(), std::nullopt));
      co_return co_await exchange.write("part");
    }
    if (path == "/watch") {
      CO_TRY(co_await exchange.start(200, Headers(), std::nullopt));
      co_await exchange.disconnected();
      client_left = true;
      co_return {};
    }
    if (exchange.request().method == "CONNECT") {
      CO_TRY_ASSIGN(Stream* const tunnel, co_await exchange.upgrade(200, Headers()));
      CO_TRY(co_await tunnel->write("hello;"));
      Buffer buffer;
      CO_TRY(co_await tunnel->fill(buffer));
      co_return co_await tunnel->write(buffer.bytes());
    }
    Response response;
    CO_TRY_ASSIGN(const std::string body, co_await exchange.read_body(1000));
    response.body = fmt::format("[{} {}]", path, body);
    co_return co_await exchange.respond(std::move(response));
  }

  bool client_left = false;
  Server server = start();
};

TEST_F(HttpServerTest, AnswersPipelinedRequestsInOrder) {
  EXPECT_EQ(converse(server.address,
                     "POST /a HTTP/1.1\r\nContent-Length: 2\r\n\r\nhi\r\n"
                     "POST /b HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n1\r\nx\r\n0\r\n\r\n"
                     "HEAD /c HTTP/1.1\r\n\r\n"
                     "GET http://host/d HTTP/1.1\r\nConnection: close\r\n\r\n"),
            "HTTP/1.1 200 OK\r\nContent-Length: 7\r\n\r\n[/a hi]"
            "HTTP/1.1 200 OK\r\nContent-Length: 6\r\n\r\n[/b x]"
            "HTTP/1.1 200 OK\r\nContent-Length: 5\r\n\r\n"
            "HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: 5\r\n\r\n[/d ]");
}

TEST_F(HttpServerTest, StreamsToAnHttp10ClientWithoutChunks) {
  EXPECT_EQ(converse(server.address, "POST /echo HTTP/1.0\r\nContent-Length: 2\r\n\r\nhi"),
            "HTTP/1.1 200 OK\r\nConnection: close\r\n\r\nhi");
}

TEST_F(HttpServerTest, RefusesWhatItCannotReadOneWay) {
  std::string many_fields;
  for (int i = 0; i < 300; ++i) many_fields += "A: b\r\n";
  const std::vector<std::pair<std::string, int>> cases{
      {"Content-Length: 1\r\nTransfer-Encoding: chunked\r\n", 400},
      {"Transfer-Encoding: chunked\r\nContent-Length: 1\r\n", 400},
      {"Content-Length: 1\r\nContent-Length: 2\r\n", 400},
      {"Content-Length: 1, 1\r\n", 400},
      {"Content-Length: -1\r\n", 400},
      {"Content-Length: 99999999999999999999\r\n", 400},
      {"Content-Length : 1\r\n", 400},
      {"Transfer-Encoding: gzip\r\n", 400},
      {"Transfer-Encoding: gzip, chunked\r\n", 400},
      {"Transfer-Encoding: chunked\r\n\r\nzz\r\n", 400},
      {"Transfer-Encoding: chunked\r\n\r\n1;" + std::string(70'000, 'x'), 413},
      {"Host: a\r\nHost: b\r\n", 400},
      {"A: b\nC: d\r\n", 400},
      {"A: " + std::string(70'000, 'x') + "\r\n", 431},
      {many_fields, 431},
  };
  for (const auto& [fields, status] : cases) {
    const std::string answer = converse(server.address, "POST / HTTP/1.1\r\n" + fields + "\r\n");
    EXPECT_TRUE(holds(answer, fmt::format(R"({{"code":{},"message":)", status)))
        << quote(fields) << answer;
  }
}

TEST_F(HttpServerTest, InvitesABodyOnlyWhenItIsWanted) {
  const std::string_view fields = "HTTP/1.1\r\nExpect: 100-continue\r\nContent-Length:";
  const StreamPtr client = dial(server.address);
  send(*client, fmt::format("PUT /a {} 2\r\n\r\n", fields));
  EXPECT_EQ(receive_head(*client), "HTTP/1.1 100 Continue\r\n\r\n");
  send(*client, "hi");
  EXPECT_TRUE(receive_through(*client, "]").ends_with("[/a hi]"));
  send(*client, fmt::format("PUT /a {} 1001\r\n\r\n", fields));
  EXPECT_TRUE(receive_all(*client).starts_with("HTTP/1.1 413"));
}

TEST_F(HttpServerTest, AnEarlyAnswerReachesAClientThatSendsAllFirst) {
  const std::string big(size_t{32} << 20U, 'x');
  const std::string head = fmt::format(" HTTP/1.1\r\nContent-Length: {}\r\n\r\n", big.size());
  EXPECT_TRUE(holds(converse(server.address, "PUT /refuse" + head + big), "no key"));
  EXPECT_TRUE(holds(converse(server.address, "PUT /a" + head + big), "limit of 1000 bytes"));
}

TEST_F(HttpServerTest, KeepsTheConnectionAfterASmallUnreadBodyOrAnException) {
  const StreamPtr client = dial(server.address);
  EXPECT_EQ(ask(*client, request("POST", "/refuse"), "GET /smuggled HTTP/1.1\r\n\r\n").status, 401);
  EXPECT_EQ(ask(*client, request("GET", "/throw")).status, 500);
  EXPECT_EQ(ask(*client, request("GET", "/a")).body, "[/a ]");
}

TEST_F(HttpServerTest, ReadsAndWritesAtTheSameTime) {
  const StreamPtr client = dial(server.address);
  Call call(loop, *client, request("POST", "/echo"), std::nullopt);
  EXPECT_EQ(finish(call.response()).value().status, 200);
  for (const std::string_view piece : {"one", "two"}) {
    finish(call.write(piece)).value();
    EXPECT_EQ(finish(call.read()).value(), piece);
  }
  finish(call.finish()).value();
  EXPECT_EQ(finish(call.read()).value(), "");
  EXPECT_TRUE(call.reusable());
}

TEST_F(HttpServerTest, AnUnfinishedBodyLooksIncomplete) {
  const StreamPtr client = dial(server.address);
  EXPECT_TRUE(fails(finish(round_trip(*client, request("GET", "/unfinished"), "", 100)),
                    Code::kUnavailable, "in the middle"));
}

TEST_F(HttpServerTest, TellsAHandlerThatItsClientLeft) {
  for (const std::string_view pipelined : {"", "GET / HTTP/1.1\r\n"}) {
    client_left = false;
    StreamPtr client = dial(server.address);
    send(*client, "GET /watch HTTP/1.1\r\n\r\n");
    receive_head(*client);
    send(*client, pipelined);
    run_for(5ms);
    EXPECT_FALSE(client_left);
    client.reset();
    run_until([&] { return client_left; });
  }
}

TEST_F(HttpServerTest, ATunnelLosesNoByteOnEitherSide) {
  EXPECT_EQ(converse(server.address, "CONNECT localhost:1 HTTP/1.1\r\n\r\nearly"),
            "HTTP/1.1 200 OK\r\n\r\nhello;early");
  const StreamPtr client = dial(server.address);
  EXPECT_EQ(ask(*client, request("CONNECT", "localhost:1")).status, 200);
  EXPECT_EQ(receive_through(*client, ";"), "hello;");
}

TEST_F(HttpServerTest, GivesUpOnSilentClients) {
  const Server hasty = start({.head_time = 200ms, .idle_time = 1ms, .body_time = 1ms});
  EXPECT_EQ(converse(hasty.address, ""), "");
  EXPECT_TRUE(converse(hasty.address, "GET / HT").starts_with("HTTP/1.1 408"));
  EXPECT_TRUE(converse(hasty.address, "GET /a HTTP/1.1\r\n\r\n").ends_with("[/a ]"));
  EXPECT_TRUE(holds(converse(hasty.address, "PUT / HTTP/1.1\r\nContent-Length: 1\r\n\r\n"),
                    "read the request's body"));
}

TEST_F(HttpServerTest, RefusesConnectionsPastItsLimit) {
  const Server small = start({.connections = 1, .grace_time = 1h});
  const StreamPtr first = dial(small.address);
  const Response refusal = ask(small.address, request("GET", "/"));
  EXPECT_EQ(refusal.status, 503);
  EXPECT_TRUE(holds(refusal.body, "limit of 1 connections"));
  EXPECT_EQ(ask(*first, request("GET", "/")).status, 200);
}

TEST_F(HttpServerTest, AcceptsAgainAfterRunningOutOfDescriptors) {
  const StreamPtr client = dial(server.address);
  rlimit before{};
  ASSERT_EQ(::getrlimit(RLIMIT_NOFILE, &before), 0);
  const rlimit none{.rlim_cur = 0, .rlim_max = before.rlim_max};
  ASSERT_EQ(::setrlimit(RLIMIT_NOFILE, &none), 0);
  run_for(5ms);
  ASSERT_EQ(::setrlimit(RLIMIT_NOFILE, &before), 0);
  EXPECT_EQ(ask(*client, request("GET", "/")).status, 200);
}

TEST_F(HttpServerTest, DestructionCancelsHandlers) {
  const StreamPtr client = dial(server.address);
  send(*client, "GET /watch HTTP/1.1\r\n\r\n");
  receive_head(*client);
  server.http.reset();
  EXPECT_EQ(receive_all(*client), "");
  EXPECT_FALSE(client_left);
}

}  // namespace
}  // namespace sandbar::net

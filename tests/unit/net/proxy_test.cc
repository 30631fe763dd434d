#include "net/proxy.h"

#include "net/conduit.h"
#include "net/loopback.h"

namespace sandbar::net {
namespace {

constexpr std::string_view kEmptyAnswer = "HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n";
constexpr std::string_view kPlainGet = "GET / HTTP/1.1\r\nHost: h\r\n\r\n";

Task<> answer_with(Stream& upstream, std::string answer) {
  Buffer request;
  (void)co_await upstream.fill(request);
  (void)co_await upstream.write(answer);
}

// The test plays both the client and the upstream server by hand.
class ProxyTest : public LoopbackTest {
 protected:
  Task<> pass_on(Exchange& exchange) {
    Upstream upstream{"peer", origin.address.port, [this] {
                        ++dials;
                        return connect_to_ip(loop, origin.address);
                      }};
    ++under_way;
    const Result<> passed = co_await proxy->forward(exchange, exchange.request(), upstream);
    --under_way;
    if (!passed) (void)co_await exchange.respond(error_response(502, passed.error().message));
  }

  // Sends a request, and gives the new upstream connection with the request's head read off.
  StreamPtr begin(Stream& from, std::string_view text = kPlainGet) {
    send(from, text);
    StreamPtr upstream = accept(origin);
    forwarded_head = receive_head(*upstream);
    return upstream;
  }

  void complete(Stream& upstream, Stream& to) {
    send(upstream, kEmptyAnswer);
    EXPECT_EQ(receive_head(to), kEmptyAnswer);
  }

  // Runs until a writer that counts in `written` has been stopped by full buffers.
  void run_until_stalled(const size_t& written) {
    for (size_t before = SIZE_MAX; before != written; run_for(50ms)) before = written;
  }

  int dials = 0;
  int under_way = 0;
  std::string forwarded_head;
  std::unique_ptr<ConnectionPool> pool =
      std::make_unique<ConnectionPool>(loop, PoolLimits{.idle_time = 10min});
  std::unique_ptr<Proxy> proxy = std::make_unique<Proxy>(loop, *pool);
  RawServer origin = serve_raw();
  Server front = serve([this](Exchange& exchange) { return pass_on(exchange); });
  StreamPtr client = dial(front.address);
};

TEST_F(ProxyTest, DropsHopByHopHeadersBothWays) {
  const StreamPtr upstream = begin(*client,
                                   "POST /a?b HTTP/1.1\r\nHost: h\r\nConnection: X-Hop, "
                                   "Content-Length\r\nX-Hop: 1\r\nTE: trailers\r\nUpgrade: "
                                   "x\r\nX-Kept: 1\r\nContent-Length: 2\r\n\r\nhi");
  EXPECT_EQ(forwarded_head,
            "POST /a?b HTTP/1.1\r\nHost: h\r\nX-Kept: 1\r\nContent-Length: 2\r\n\r\n");
  send(*upstream,
       "HTTP/1.1 103 Early Hints\r\n\r\nHTTP/1.0 201 Made\r\nKeep-Alive: timeout=1\r\nSet-Cookie: "
       "a\r\nSet-Cookie: b\r\n\r\nbody");
  upstream->close_write();
  EXPECT_EQ(receive_through(*client, "0\r\n\r\n"),
            "HTTP/1.1 201 Created\r\nSet-Cookie: a\r\nSet-Cookie: b\r\nTransfer-Encoding: "
            "chunked\r\n\r\n4\r\nbody\r\n0\r\n\r\n");
}

TEST_F(ProxyTest, KeepsTheLengthOfAnAnswerToHead) {
  const StreamPtr upstream = begin(*client, "HEAD / HTTP/1.1\r\n\r\n");
  const std::string_view answer = "HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\n";
  send(*upstream, answer);
  EXPECT_EQ(receive_head(*client), answer);
  run_until([&] { return pool->idle_count() == 1; });
}

TEST_F(ProxyTest, StreamsBothWaysAtOnce) {
  const StreamPtr upstream =
      begin(*client, "POST / HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n");
  send(*upstream, "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n");
  EXPECT_TRUE(receive_head(*client).starts_with("HTTP/1.1 200"));
  for (const std::string_view chunk : {"1\r\na\r\n", "2\r\nbc\r\n", "0\r\n\r\n"}) {
    send(*client, chunk);
    EXPECT_EQ(receive_through(*upstream, chunk), chunk);
    send(*upstream, chunk);
    EXPECT_EQ(receive_through(*client, chunk), chunk);
  }
}

TEST_F(ProxyTest, AReaderThatStopsHoldsUpTheWriterEitherWay) {
  constexpr size_t kTotal = size_t{1} << 30U;
  const std::string length = fmt::format("Content-Length: {}\r\n\r\n", kTotal);
  const StreamPtr upstream = begin(*client, "POST / HTTP/1.1\r\n" + length);
  send(*upstream, "HTTP/1.1 200 OK\r\n" + length);
  size_t uploaded = 0;
  size_t downloaded = 0;
  TaskGroup writers;
  writers.spawn(write_plenty(*client, kTotal, uploaded));
  writers.spawn(write_plenty(*upstream, kTotal, downloaded));
  run_until_stalled(uploaded);
  run_until_stalled(downloaded);
  // No more than the kernel's socket buffers take.
  EXPECT_LT(uploaded, kTotal / 8);
  EXPECT_LT(downloaded, kTotal / 8);

  writers.cancel();
  client.reset();
  run_until([&] { return under_way == 0; });
}

TEST_F(ProxyTest, AClientThatLeavesClosesTheUpstream) {
  for (const std::string_view so_far : {"", "HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\n"}) {
    StreamPtr leaver = dial(front.address);
    const StreamPtr upstream = begin(*leaver);
    send(*upstream, so_far);
    leaver.reset();
    EXPECT_EQ(receive_all(*upstream), "");
  }
}

TEST_F(ProxyTest, AnUpstreamThatBreaksOffLeavesTheBodyIncomplete) {
  StreamPtr upstream = begin(*client);
  send(*upstream, "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n1\r\na\r\n");
  upstream.reset();
  EXPECT_TRUE(receive_all(*client).ends_with("\r\n\r\n1\r\na\r\n"));
}

// Such bodies go through a pipe, while there are any.
TEST_F(ProxyTest, ALargeBodyArrivesWholeAndLeavesBothConnectionsUsable) {
  const std::string body = loop.random_bytes((size_t{3} << 20U) + 17);
  const std::string answer =
      fmt::format("HTTP/1.1 200 OK\r\nContent-Length: {}\r\n\r\n{}", body.size(), body);
  const StreamPtr upstream = begin(*client);
  send(*upstream, kEmptyAnswer);
  EXPECT_EQ(receive_head(*client), kEmptyAnswer);
  std::vector<std::unique_ptr<Conduit>> taken;
  for (const size_t pipes_taken : {size_t{0}, Conduit::kMostAtOnce}) {
    while (taken.size() < pipes_taken) taken.push_back(Conduit::open());
    EXPECT_EQ(Conduit::open() == nullptr, pipes_taken > 0);
    TaskGroup answering;
    answering.spawn(answer_with(*upstream, answer));
    EXPECT_TRUE(ask(*client, request("GET", "/")).body == body);
    run_until([&] { return under_way == 0; });
  }
  EXPECT_EQ(dials, 1);
}

TEST_F(ProxyTest, ALargeBodyThatBreaksOffEndsTheClientsConnection) {
  StreamPtr upstream = begin(*client);
  send(*upstream, "HTTP/1.1 200 OK\r\nContent-Length: 9999999\r\n\r\nfirst");
  receive_through(*client, "first");
  send(*upstream, "second");
  upstream.reset();
  EXPECT_EQ(receive_all(*client), "second");
  EXPECT_EQ(pool->idle_count(), 0);
}

TEST_F(ProxyTest, AnUrgentByteDoesNotMakeAConduitSpin) {
  const StreamPtr sender = dial(origin.address);
  const StreamPtr receiver = accept(origin);
  ASSERT_EQ(::send(sender->bare_socket()->get(), "!", 1, MSG_OOB), 1);
  send(*sender, "more");
  const auto conduit = Conduit::open();
  AsyncFd& socket = *receiver->bare_socket();
  const auto filled = finish(with_timeout(loop, 50ms, "fill", conduit->fill(socket, 100)));
  EXPECT_TRUE(filled || socket.is_drained());
}

TEST_F(ProxyTest, PassesBackAnAnswerThatComesBeforeTheBodyIsSent) {
  const StreamPtr upstream = begin(*client, "PUT / HTTP/1.1\r\nContent-Length: 99999999\r\n\r\n");
  send(*upstream, "HTTP/1.1 507 Full\r\nContent-Length: 4\r\n\r\nfull");
  send(*client, std::string(size_t{32} << 20U, 'x'));
  EXPECT_TRUE(receive_all(*client).ends_with("\r\n\r\nfull"));
  EXPECT_EQ(pool->idle_count(), 0);
}

TEST_F(ProxyTest, BlamesTheClientForItsBrokenBody) {
  const StreamPtr upstream = begin(*client, "PUT / HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n");
  send(*client, "zz\r\n");
  EXPECT_TRUE(receive_all(*client).starts_with("HTTP/1.1 400"));
  EXPECT_EQ(receive_all(*upstream), "");
}

TEST_F(ProxyTest, RelaysAnUpgradedConnection) {
  const std::string fields = "Connection: Upgrade\r\nUpgrade: websocket\r\n\r\n";
  const std::string offer = "GET / HTTP/1.1\r\nHost: h\r\n" + fields;
  const std::string acceptance = "HTTP/1.1 101 Switching Protocols\r\n" + fields;
  const StreamPtr upstream = begin(*client, offer + "eager;");
  EXPECT_EQ(forwarded_head, offer);
  send(*upstream, acceptance + "greeting;");
  EXPECT_EQ(receive_through(*client, ";"), acceptance + "greeting;");
  send(*client, "bye");
  client->close_write();
  EXPECT_EQ(receive_all(*upstream), "eager;bye");
}

TEST_F(ProxyTest, RefusesAHostileResponseHead) {
  std::string interim;
  for (int i = 0; i < 20; ++i) interim += "HTTP/1.1 100 Continue\r\n\r\n";
  const std::vector<std::string> heads{
      "SSH-2.0-OpenSSH\r\n",
      "HTTP/1.1 200 OK\r\nA: " + std::string(70'000, 'x'),
      "HTTP/1.1 200 OK\r\nContent-Length: 1\r\nTransfer-Encoding: chunked\r\n\r\n",
      "HTTP/1.1 101 Switching Protocols\r\nUpgrade: x\r\n\r\n",
      "HTTP/1.1 099 Odd\r\n\r\n",
      interim};
  for (const std::string& head : heads) {
    const StreamPtr upstream = begin(*client);
    send(*upstream, head);
    EXPECT_TRUE(receive_through(*client, "}").starts_with("HTTP/1.1 502")) << quote(head);
  }
}

TEST_F(ProxyTest, ReusesAConnectionUntilItClosesOrSpeaksOutOfTurn) {
  StreamPtr upstream = begin(*client);
  complete(*upstream, *client);
  send(*client, kPlainGet);
  EXPECT_EQ(receive_head(*upstream), kPlainGet);
  complete(*upstream, *client);
  EXPECT_EQ(dials, 1);

  run_until([&] { return pool->idle_count() == 1; });
  send(*upstream, kEmptyAnswer);
  run_until([&] { return pool->idle_count() == 0; });
}

TEST_F(ProxyTest, RepeatsOnlyAHarmlessRequestWhenAKeptConnectionDies) {
  StreamPtr upstream = begin(*client);
  complete(*upstream, *client);
  send(*client, kPlainGet);
  receive_head(*upstream);
  upstream.reset();
  upstream = accept(origin);
  EXPECT_EQ(receive_head(*upstream), kPlainGet);
  complete(*upstream, *client);

  send(*client, "POST / HTTP/1.1\r\n\r\n");
  // It has a new connection if this machine was slow.
  if (receive_head(*upstream).empty()) upstream = accept(origin);
  upstream.reset();
  EXPECT_TRUE(receive_head(*client).starts_with("HTTP/1.1 502"));
}

TEST_F(ProxyTest, KeepsOneConnectionToAnIdlePeerUntilItExpires) {
  const StreamPtr second_client = dial(front.address);
  const StreamPtr first = begin(*client);
  const StreamPtr second = begin(*second_client);
  complete(*first, *client);
  complete(*second, *second_client);
  EXPECT_EQ(receive_all(*first), "");
  EXPECT_EQ(pool->idle_count(), 1);

  pool = std::make_unique<ConnectionPool>(loop, PoolLimits{.idle_time = 1ms});
  proxy = std::make_unique<Proxy>(loop, *pool);
  const StreamPtr third = begin(*client);
  complete(*third, *client);
  EXPECT_EQ(receive_all(*third), "");
  EXPECT_EQ(pool->idle_count(), 0);
}

}  // namespace
}  // namespace sandbar::net

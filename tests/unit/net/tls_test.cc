#include "net/tls.h"

#include <openssl/ssl.h>

#include "net/certificates.h"
#include "net/loopback.h"
#include "net/tls_stream.h"

namespace sandbar::net {
namespace {

class Tls : public LoopbackTest {
 protected:
  Tls() { tls.set_identity(leaf.identity()).value(); }

  static Task<> echo(Exchange& exchange) {
    if (exchange.request().path() == "/tunnel") {
      Stream& stream = *(co_await exchange.upgrade(101, Headers())).value();
      Buffer buffer;
      while (true) {
        const Result<size_t> count = co_await stream.fill(buffer);
        if (!count || *count == 0) break;
        (void)co_await stream.write(buffer.bytes());
        buffer.consume(*count);
      }
      (void)co_await stream.write("bye");
      co_return;
    }
    Response response;
    response.body = (co_await exchange.read_body(8 << 20)).value();
    (void)co_await exchange.respond(std::move(response));
  }

  Result<StreamPtr> shake(const TlsClientOptions& options, std::string name = "a.test") {
    return finish(TlsClient::make(options).value().connect(dial(server.address), std::move(name)));
  }
  Result<StreamPtr> shake(std::string name = "a.test") {
    return shake(TlsClientOptions{.authorities = root.pem()}, std::move(name));
  }

  TestCertificate root;
  TestCertificate leaf{"DNS:a.test,DNS:*.b.test,IP:127.0.0.1,IP:::1", &root};
  TlsServer tls;
  Server server = serve(echo, {.handshake_time = 2s}, tls.wrapper());
};

TEST_F(Tls, CarriesBodiesOfAnySizeOnOneConnection) {
  const StreamPtr stream = shake().value();
  for (const size_t size : {0, 1, 16383, 16384, 16385, 65536, 3'000'001}) {
    const std::string body = loop.random_bytes(size);
    EXPECT_TRUE(ask(*stream, request("POST", "/"), body).body == body) << size;
  }
}

TEST_F(Tls, ReadsWhileAWriteIsHeldUpAndPassesOnAHalfClose) {
  const StreamPtr stream = shake().value();
  send(*stream, "GET /tunnel HTTP/1.1\r\nHost: a\r\n\r\n");
  ASSERT_TRUE(holds(receive_head(*stream), " 101 "));
  constexpr size_t kTotal = size_t{32} << 20U;
  const auto pour = [](Stream& into, size_t& count) -> Task<> {
    co_await write_plenty(into, kTotal, count);
    into.close_write();
  };
  size_t written = 0;
  TaskGroup writer;
  writer.spawn(pour(*stream, written));
  run_for(100ms);
  EXPECT_LT(written, kTotal);
  const std::string back = receive_all(*stream);
  EXPECT_EQ(back.size(), kTotal + 3);
  EXPECT_TRUE(back.ends_with("xbye"));
}

TEST_F(Tls, ChecksTheNameAndSendsItUnlessItIsAnAddress) {
  for (const auto& [name, sent] :
       StringMap{{"a.test", "a.test"}, {"x.b.test", "x.b.test"}, {"127.0.0.1", ""}, {"::1", ""}}) {
    const StreamPtr stream = shake(name).value();
    const char* indicated =
        ::SSL_get_servername(static_cast<TlsStream&>(*stream).session(), TLSEXT_NAMETYPE_host_name);
    EXPECT_EQ(indicated != nullptr ? indicated : "", sent);
  }
  for (const char* name : {"c.test", "x.y.b.test", "127.0.0.2"}) {
    EXPECT_TRUE(fails(shake(name), Code::kUnauthenticated, "mismatch")) << name;
  }
  EXPECT_TRUE(fails(shake(""), Code::kInvalid));
}

TEST_F(Tls, ChecksTheChain) {
  EXPECT_TRUE(fails(shake(TlsClientOptions{.authorities = TestCertificate().pem()}),
                    Code::kUnauthenticated, "issuer"));
  EXPECT_TRUE(fails(shake(TlsClientOptions()), Code::kUnauthenticated));  // The system's roots.
  EXPECT_TRUE(succeeds(shake({.verify = false}, "c.test")));

  const TestCertificate middle("", &root);
  TlsIdentity chained = TestCertificate("DNS:a.test", &middle).identity();
  chained.certificate += middle.pem();
  ASSERT_TRUE(succeeds(tls.set_identity(chained)));
  EXPECT_TRUE(succeeds(shake()));
  ASSERT_TRUE(succeeds(tls.set_identity(TestCertificate("DNS:a.test", &root, -1).identity())));
  EXPECT_TRUE(fails(shake(), Code::kUnauthenticated, "expired"));
}

TEST_F(Tls, ShowsAClientCertificate) {
  const TestCertificate clients;
  ASSERT_TRUE(succeeds(tls.set_identity(leaf.identity(), clients.pem())));
  const auto served = [&](TlsIdentity identity) {
    const Result<StreamPtr> stream = shake(TlsClientOptions{root.pem(), std::move(identity)});
    return stream && finish(round_trip(**stream, request("GET", "/"), "", 100));
  };
  EXPECT_TRUE(served(TestCertificate("DNS:me", &clients).identity()));
  EXPECT_FALSE(served(TestCertificate("DNS:me", &root).identity()));
  EXPECT_FALSE(served({}));
}

TEST_F(Tls, NamesWhatIsWrongWithAnIdentityAndKeepsTheLast) {
  const TlsIdentity good = leaf.identity();
  EXPECT_TRUE(fails(tls.set_identity({"junk", good.key}), Code::kInvalid, "no certificate"));
  EXPECT_TRUE(fails(tls.set_identity({good.certificate, ""}), Code::kInvalid, "private key"));
  EXPECT_TRUE(fails(tls.set_identity({good.certificate, root.identity().key}), Code::kInvalid,
                    "not the certificate's"));
  EXPECT_TRUE(fails(TlsClient::make({root.pem() + root.pem().substr(0, 200)}), Code::kInvalid,
                    "malformed PEM"));
  EXPECT_TRUE(succeeds(shake()));
}

TEST_F(Tls, FollowsFilesWithoutDisturbingConnections) {
  const TempDir dir;
  const Path certificate = dir.path() / "tls.crt";
  const Path key = dir.path() / "tls.key";
  EXPECT_TRUE(fails(tls.follow_files(loop, certificate, key), Code::kNotFound, "tls.crt"));
  replace_file(certificate, leaf.pem()).value();
  replace_file(key, leaf.identity().key).value();
  ASSERT_TRUE(succeeds(tls.follow_files(loop, certificate, key, 2ms)));
  const StreamPtr old = shake().value();

  const TlsIdentity next = TestCertificate("DNS:next.test", &root).identity();
  replace_file(certificate, next.certificate).value();
  run_for(30ms);
  EXPECT_TRUE(succeeds(shake()));
  replace_file(key, next.key).value();
  run_until([&] { return shake("next.test").has_value(); });
  EXPECT_EQ(ask(*old, request("POST", "/"), "still").body, "still");
}

TEST_F(Tls, DropsClientsThatSpeakPlainlyOrNotAtAll) {
  EXPECT_FALSE(holds(converse(server.address, "GET / HTTP/1.1\r\nHost: a\r\n\r\n"), "HTTP"));
  const Server hasty = serve(echo, {.handshake_time = 20ms}, tls.wrapper());
  EXPECT_EQ(receive_all(*dial(hasty.address)), "");
}

class Drain : public LoopbackTest {
 protected:
  Task<> answer_when_told(Exchange& exchange) {
    if (exchange.request().path() == "/slow") {
      ++held;
      co_await go.wait();
    }
    (void)co_await exchange.respond(Response());
  }
  Task<> drain(Duration limit) { cut_short = co_await server.http->drain(limit); }
  StreamPtr slow_request() {
    StreamPtr stream = dial(server.address);
    send(*stream, "GET /slow HTTP/1.1\r\nHost: a\r\n\r\n");
    run_until([&] { return held == 1; });
    return stream;
  }

  int held = 0;
  std::optional<size_t> cut_short;
  Signal go{loop};
  Server server = serve(std::bind_front(&Drain::answer_when_told, this));
  TaskGroup draining;
};

TEST_F(Drain, ClosesWhatIsIdleAndLetsARequestEnd) {
  const StreamPtr idle = dial(server.address);
  EXPECT_EQ(ask(*idle, request("GET", "/")).status, 200);
  StreamPtr busy = slow_request();
  draining.spawn(drain(1h));
  EXPECT_TRUE(fails(finish(connect_to_ip(loop, server.address)), Code::kRefused));
  EXPECT_EQ(receive_all(*idle), "");
  EXPECT_FALSE(cut_short);
  go.notify();
  const std::string answer = receive_all(*busy);
  EXPECT_TRUE(holds(answer, " 200 ") && holds(answer, "Connection: close")) << answer;
  busy.reset();
  run_until([&] { return cut_short.has_value(); });
  EXPECT_EQ(cut_short, 0U);
}

TEST_F(Drain, AnswersAClientThatWasNotYetAccepted) {
  const StreamPtr early = dial(server.address);
  TaskGroup sender;
  const auto write = [](Stream& to) -> Task<> {
    (void)co_await to.write("GET / HTTP/1.1\r\nHost: a\r\n\r\n");
  };
  sender.spawn(write(*early));
  draining.spawn(drain(1h));
  EXPECT_TRUE(holds(receive_all(*early), " 200 "));
}

TEST_F(Drain, CutsOffWhatOutlastsItsLimit) {
  const StreamPtr busy = slow_request();
  draining.spawn(drain(150ms));
  EXPECT_EQ(receive_all(*busy), "");
  EXPECT_EQ(cut_short, 1U);
}

}  // namespace
}  // namespace sandbar::net

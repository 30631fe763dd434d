#include <csignal>

#include "base/encoding.h"
#include "base/metrics.h"
#include "store/kube/exec_plugin.h"
#include "store/kube/throttle.h"
#include "store/scripted_server.h"
#include "support/virtual_executor.h"

namespace sandbar::kube {
namespace {

class KubeClient : public ScriptedServer {
 protected:
  [[nodiscard]] std::string tokens() const {
    std::string text;
    for (const Received& request : received) {
      text += fmt::format("{} ", cut(request.head.headers.get("Authorization"), ' ').second);
    }
    return text;
  }
  // A shell script with $DIR, and `say STATUS` to print a credential.
  ExecPlugin plugin(const std::string& code) const {
    return {
        .command = "sh",
        .args =
            {"-c",
             R"(say() { echo "{\"apiVersion\":\"v\",\"kind\":\"ExecCredential\",\"status\":$1}"; }; )" +
                 code},
        .env = {{"DIR", dir.path()}},
        .api_version = "v"};
  }
  // Its tokens are t1, t2 and so on.
  ExecPlugin counting_plugin(const std::string& expiry) const {
    return plugin(
        R"(echo >>$DIR/runs; say "{\"token\":\"t$(wc -l <$DIR/runs)\",\"expirationTimestamp\":\")" +
        expiry + R"(\"}")");
  }

  TempDir dir;
};

TEST_F(KubeClient, NamesItselfKeepsItsConnectionAndCountsRequests) {
  config.token = "secret";
  config.server.prefix = "/behind";
  config.tls_name = "api.test";
  script = {found(), found(), refusal(418, "Teapot")};
  ASSERT_TRUE(succeeds(get()));
  ASSERT_TRUE(succeeds(run(store().update(maps, map("a", 5)))));
  EXPECT_FALSE(get());
  EXPECT_EQ(connections, 1);
  EXPECT_EQ(tokens(), "secret secret secret ");
  EXPECT_EQ(received[1].head.target,
            "/behind/api/v1/namespaces/default/configmaps/a?fieldManager=tester");
  EXPECT_EQ(received[1].head.headers.get("User-Agent"), "tester/1");
  EXPECT_NE(
      metrics::expose().find(R"(requests_total{code="418",resource="configmaps",verb="get"} 1)"),
      std::string::npos);
}

TEST_F(KubeClient, SendsNothingToAServerThatItCannotVerify) {
  config.tls.authorities = net::TestCertificate().pem();
  EXPECT_TRUE(fails(get(), Code::kUnavailable, "not trusted"));
  EXPECT_EQ(methods(), "");
}

TEST_F(KubeClient, WarnsOfNotVerifyingAndOnceOfEachApiWarning) {
  config.tls = {.verify = false};
  Step warned = found();
  warned.headers = {{"Warning", "299 - \"v0 is old\""}};
  script = {warned, warned};
  ASSERT_TRUE(get() && get());
  EXPECT_EQ(log.lines_with("insecure-skip-tls-verify"), 1U);
  EXPECT_EQ(log.lines_with("v0 is old"), 1U);
}

TEST_F(KubeClient, WaitsAsLongAsA429AsksAndNotForEver) {
  Step busy = refusal(429, "TooManyRequests");
  busy.headers = {{"Retry-After", "1"}};
  script = {busy, found()};
  ASSERT_TRUE(succeeds(run(store().update(maps, map("a", 5)))));
  EXPECT_GE(received[1].when - received[0].when, 1s);
  busy.headers = {{"Retry-After", "3600"}};
  script = {busy};
  EXPECT_TRUE(fails(get(), Code::kExhausted, "429"));
}

TEST_F(KubeClient, SaysOnceThatTheServerIsAwayAndThenThatItIsBack) {
  script = {found(), found()};
  ASSERT_TRUE(succeeds(get()));
  server.reset();
  for (int i = 0; i < 20; ++i) EXPECT_TRUE(fails(get(), Code::kUnavailable, "Connection refused"));
  start_server();
  EXPECT_TRUE(succeeds(get()));
  EXPECT_EQ(log.lines_with("cannot reach the API server at " + config.server.url()), 1U);
  EXPECT_EQ(log.lines_with("answers again"), 1U);
}

TEST_F(KubeClient, NamesAnExpiredTokenAndTakesUpItsSuccessor) {
  const std::string expired = "e30." + to_base64(R"({"exp":86400})") + ".c2ln";
  config.token_file = dir.path() / "token";
  write_file(config.token_file, expired + "\n").value();
  const Step refused = refusal(401, "Unauthorized");
  script = {refused};
  EXPECT_TRUE(fails(get(), Code::kUnavailable, "token, which expired at 1970-01-02"));
  EXPECT_EQ(log.lines_with("expired at"), 1U);
  EXPECT_EQ(log.lines_with(expired), 0U);
  write_file(config.token_file, "next").value();
  for (int i = 0; i < 100 && !tokens().ends_with("next "); ++i) {
    const Time later = loop.now() + 50ms;
    ASSERT_TRUE(eventually([&] { return loop.now() > later; }));
    script = {refused, found()};
    std::ignore = get();
  }
  EXPECT_TRUE(tokens().ends_with("next "));
}

TEST_F(KubeClient, RunsAPluginOnceAndAgainAfterA401) {
  config.exec = counting_plugin("2999-01-01T00:00:00Z");
  script = {found(), found(), refusal(401, "Unauthorized"), found()};
  EXPECT_TRUE(get() && get() && get());
  EXPECT_EQ(tokens(), "t1 t1 t1 t2 ");
}

TEST_F(KubeClient, RunsAPluginAgainWhenItsTokenHasExpired) {
  config.exec = counting_plugin("2001-01-01T00:00:00Z");
  script = {found(), found()};
  ASSERT_TRUE(succeeds(get()));
  const Time later = loop.now() + 1100ms;
  ASSERT_TRUE(eventually([&] { return loop.now() > later; }));
  ASSERT_TRUE(succeeds(get()));
  EXPECT_EQ(tokens(), "t1 t2 ");
}

TEST_F(KubeClient, ShowsACertificateFromAPlugin) {
  tls.set_identity(net::TestCertificate("IP:127.0.0.1", &authority).identity(), authority.pem())
      .value();
  const net::TlsIdentity own = net::TestCertificate("DNS:me", &authority).identity();
  const Json status =
      JsonObject{{"clientCertificateData", own.certificate}, {"clientKeyData", own.key}};
  write_file(
      dir.path() / "out",
      to_json(JsonObject{{"apiVersion", "v"}, {"kind", "ExecCredential"}, {"status", status}}))
      .value();
  config.exec = plugin("cat $DIR/out");
  script = {found()};
  EXPECT_TRUE(succeeds(get()));
}

TEST_F(KubeClient, AFailingPluginIsNamedAndNotRunForEachRequest) {
  config.exec = plugin("echo >>$DIR/runs; echo please log in >&2; exit 3");
  for (int i = 0; i < 20; ++i) {
    EXPECT_TRUE(fails(get(), Code::kUnavailable, "status 3: \"please log in\""));
  }
  EXPECT_LT(read_file(dir.path() / "runs").value().size(), 10U);
  EXPECT_EQ(log.lines_with("please log in"), 1U);
}

TEST_F(KubeClient, APluginIsBounded) {
  EXPECT_TRUE(fails(run(run_plugin(loop, plugin("yes"))), Code::kTooLarge));
  EXPECT_TRUE(fails(run(run_plugin(loop, plugin("say {}"))), Code::kInvalid, "neither"));
  EXPECT_TRUE(succeeds(
      run(run_plugin(loop, plugin(R"(head -c 999999 /dev/zero >&2; say '{"token":"t"}')")))));
  const ExecPlugin absent{.command = dir.path() / "absent", .install_hint = "get it"};
  EXPECT_TRUE(fails(run(run_plugin(loop, absent)), Code::kNotFound, "get it"));
  ExecPlugin slow = plugin("printf $$ >$DIR/pid; exec sleep 60");
  slow.time_limit = 1s;
  EXPECT_TRUE(fails(run(run_plugin(loop, slow)), Code::kTimeout));
  EXPECT_EQ(::kill(parse_number<pid_t>(read_file(dir.path() / "pid").value()).value(), 0), -1);
}

class KubeThrottle : public testing::Test {
 protected:
  Task<> ask(Throttle& throttle, Priority priority, Duration takes) {
    const Result<Subscription> place = co_await throttle.admit(priority);
    order += place ? "unb"[static_cast<size_t>(priority)] : '!';
    co_await sleep_for(executor, takes);
  }
  void send(Throttle& throttle, TaskGroup& group, int count, Priority priority,
            Duration takes = 1ms) {
    for (int i = 0; i < count; ++i) group.spawn(ask(throttle, priority, takes));
  }

  VirtualExecutor executor;
  std::string order;
};

TEST_F(KubeThrottle, ClaimsOvertakeRefillsWithoutStarvingThem) {
  Throttle throttle(executor, 10, 8);
  TaskGroup requests;
  send(throttle, requests, 100, Priority::kBackground);
  EXPECT_EQ(std::exchange(order, ""), "bbbbbb");
  send(throttle, requests, 16, Priority::kNormal);
  send(throttle, requests, 1, Priority::kUrgent);
  EXPECT_EQ(order, "nnu");
  executor.run_for(1650ms);
  EXPECT_EQ(order, "nnunnnnnbnnnnnnnbnn");
  executor.run_for(10s);
  EXPECT_EQ(std::ranges::count(order, 'b'), 94);
}

TEST_F(KubeThrottle, SlowRefillsLeavePlacesAndNoWaitIsEndless) {
  Throttle throttle(executor, 0, 0);
  TaskGroup requests;
  send(throttle, requests, 40, Priority::kBackground, 1h);
  send(throttle, requests, 40, Priority::kNormal, 1h);
  send(throttle, requests, 1, Priority::kUrgent);
  EXPECT_EQ(std::exchange(order, ""), std::string(32, 'b') + std::string(32, 'n') + "u");
  TaskGroup cancelled;
  send(throttle, cancelled, 5, Priority::kNormal);
  cancelled.cancel();
  executor.run_for(2min);
  EXPECT_EQ(order, std::string(16, '!'));
}

}  // namespace
}  // namespace sandbar::kube

#include "gateway/sandbox_router.h"

#include "controllers/dialect.h"
#include "net/loopback.h"
#include "objects/agentsandbox.h"
#include "support/world.h"

namespace sandbar::gateway {
namespace {

using Fields = std::vector<net::Headers::Field>;

// Every port of every pod that is not closed is one server, which keeps the last request it saw.
class RouterTest : public net::LoopbackTest, public PodHost {
 protected:
  RouterTest() {
    run_for(0s);
    dialect->start();
    add("box", "[]");
  }

  void add(const std::string& name, std::string_view ports) {
    const Object sandbox = with(agentsandbox::sandbox_kind().make({"default", name}),
                                fmt::format("spec: {{podTemplate: {{spec: {{containers: [{{name: "
                                            "main, image: img, ports: {}}}]}}}}}}",
                                            ports));
    finish(store->create(agentsandbox::sandbox_kind(), sandbox)).value();
    run_until([&] {
      const ObjectPtr seen_now = caches.of(agentsandbox::sandbox_kind()).find(sandbox.key());
      return seen_now && agentsandbox::is_ready_now(*seen_now);
    });
  }

  Task<Result<net::StreamPtr>> dial(PodAddress pod, uint16_t port) override {
    dialled.push_back(fmt::format("{}:{}", pod.ip, port));
    if (closed.contains(port)) co_return fail(Code::kRefused, "nothing listens");
    co_return co_await net::connect_to_ip(loop, inside.address);
  }

  Task<> act_as_pod(net::Exchange& exchange) {
    seen = exchange.request();
    if (seen.path() == "/hang") co_return co_await exchange.disconnected();
    (void)co_await net::echo_pieces(exchange);
  }

  net::Response call(const Fields& fields, std::string target = "/",
                     RouterAccess access = {.open = RouterAccess::Open::kToAll}) {
    SandboxRouter router(context, waker, carrier, std::move(access));
    const Server front = serve(std::bind_front(&SandboxRouter::serve, &router));
    return ask(front.address, request("POST", std::move(target), fields), "body");
  }

  TempDir dir;
  std::unique_ptr<Store> store = open_embedded_store(loop, dir.path() / "db").value();
  PaperNode node{loop, *store};
  Caches caches{loop, *store};
  net::ConnectionPool connections{loop};
  Vault vault{"key"};
  LoggedEvents events;
  Settings settings;
  Context context{loop, caches, *this, connections, vault, events, settings};
  std::unique_ptr<Dialect> dialect = agentsandbox::make_dialect(context);
  SandboxWaker waker{context};
  Carrier carrier{loop, *this, connections, {}};
  std::set<uint16_t> closed;
  std::vector<std::string> dialled;
  net::RequestHead seen;
  Server inside = serve(std::bind_front(&RouterTest::act_as_pod, this));
  const net::Headers::Field box{"X-Sandbox-ID", "box"};
};

TEST_F(RouterTest, DialsOnlyTheSandboxsOwnAddressAndWithholdsCredentials) {
  const net::Response reply = call({box,
                                    {"X-Sandbox-Pod-IP", "192.0.2.99"},
                                    {"Authorization", "Bearer mine"},
                                    {"Host", "router"}},
                                   "/execute?a=b");
  EXPECT_EQ(reply.body, "body");
  EXPECT_EQ(dialled, std::vector<std::string>{"192.0.2.1:8888"});
  EXPECT_EQ(seen.target, "/execute?a=b");
  EXPECT_FALSE(seen.headers.has("Authorization"));
  EXPECT_EQ(seen.headers.get("X-Forwarded-Host"), "router");
  EXPECT_EQ(call({box, {"X-Sandbox-Port", "49983"}}).status, 403);
}

TEST_F(RouterTest, NamesABadHeader) {
  const Fields bad{{"X-Sandbox-ID", "twice"},
                   {"X-Sandbox-Namespace", "a.b"},
                   {"X-Sandbox-Port", "0"},
                   {"X-Sandbox-Port", "65536"},
                   {"X-Sandbox-Timeout", "nan"},
                   {"X-Sandbox-Timeout", "-1"},
                   {"X-Sandbox-Pod-IP", "a.example"},
                   {"X-Sandbox-Pod-IP", "127.0.0.1"},
                   {"X-Sandbox-Pod-IP", "::ffff:169.254.0.1"},
                   {"X-Sandbox-Pod-IP", "::"},
                   {"X-Sandbox-Pod-IP", "224.0.0.1"}};
  for (const auto& field : bad) {
    const net::Response reply = call({box, field});
    EXPECT_EQ(reply.status, 400) << field.second;
    EXPECT_TRUE(JsonView(json(reply.body))["detail"].text().starts_with(field.first)) << reply.body;
  }
  EXPECT_TRUE(net::holds(call({{"X-Sandbox-ID", "A/b"}}).body, "X-Sandbox-ID must be"));
  EXPECT_TRUE(net::holds(call({}).body, "X-Sandbox-ID header is required"));
  EXPECT_EQ(call({}, "/healthz").body, R"({"status":"ok"})");
  EXPECT_TRUE(dialled.empty());
}

TEST_F(RouterTest, AdmitsByTokenOrByPlace) {
  using enum RouterAccess::Open;
  EXPECT_EQ(call({box}, "/", {"key", kToAll}).status, 401);
  EXPECT_EQ(call({box, {"Authorization", "Bearer wrong"}}, "/", {"key", kToAll}).status, 401);
  EXPECT_EQ(call({box}, "/", {"", kToNobody}).status, 403);
  EXPECT_EQ(call({box, {"X-Forwarded-For", "192.0.2.7"}}, "/", {"", kToThisMachine}).status, 403);
  EXPECT_TRUE(dialled.empty());
  EXPECT_EQ(call({box}, "/", {"", kToThisMachine}).status, 200);
  EXPECT_EQ(call({box, {"Authorization", "Bearer key"}}, "/", {"key", kToNobody}).status, 200);
}

TEST_F(RouterTest, TakesNoWebPageForThisMachine) {
  const RouterAccess local{.open = RouterAccess::Open::kToThisMachine};
  EXPECT_EQ(call({box, {"Origin", "https://site.test"}}, "/", local).status, 403);
  for (const char* host : {"site.test:8080", "127.0.0.1.site.test", "localhost.site.test"}) {
    EXPECT_EQ(call({box, {"Host", host}}, "/", local).status, 403) << host;
  }
  EXPECT_TRUE(dialled.empty());
  for (const char* host : {"127.0.0.1:8080", "[::1]:8080", "LocalHost", "api.localhost:8080"}) {
    EXPECT_EQ(call({box, {"Host", host}}, "/", local).status, 200) << host;
  }
  EXPECT_EQ(call({box, {"Origin", "https://site.test"}, {"Host", "router"}}).status, 200);
}

TEST_F(RouterTest, SaysWhyThereIsNoAnswer) {
  const net::Headers::Field briefly{"X-Sandbox-Timeout", "0.05"};
  EXPECT_EQ(call({box, briefly}, "/hang").status, 504);
  const net::Response absent = call({{"X-Sandbox-ID", "other"}, briefly});
  EXPECT_EQ(absent.status, 502);
  EXPECT_TRUE(net::holds(absent.body, "there is no sandbox default/other"));
  EXPECT_TRUE(net::holds(call({box, {"X-Sandbox-UID", "older"}, briefly}).body, "X-Sandbox-UID"));
}

TEST_F(RouterTest, LetsTheAgentStandInOnlyWhereTheTemplateHasNoServer) {
  closed.insert(runtime_protocol::kPort);
  EXPECT_EQ(call({box, {"X-Sandbar-Runtime", "forged"}}, "/upload").body, "body");
  EXPECT_EQ(seen.target, "/runtime/upload");
  const ObjectPtr sandbox = caches.of(agentsandbox::sandbox_kind()).find({"default", "box"});
  EXPECT_EQ(seen.headers.get("X-Sandbar-Runtime"), vault.init_secret(*sandbox));

  add("own", "[{containerPort: 8888}]");
  dialled.clear();
  EXPECT_EQ(call({{"X-Sandbox-ID", "own"}}, "/upload").status, 502);
  EXPECT_EQ(dialled, std::vector<std::string>(4, "192.0.2.1:8888"));
}

}  // namespace
}  // namespace sandbar::gateway

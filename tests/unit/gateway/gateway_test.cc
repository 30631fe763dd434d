#include "gateway/gateway.h"

#include "gateway/signer_search.h"
#include "net/envd_signature.h"
#include "net/loopback.h"

namespace sandbar::gateway {
namespace {

using net::holds;
using net::Response;

class FixedRoutes final : public Routes {
 public:
  void add(const std::string& id, const std::string& traffic_token = "") {
    all[id] = std::make_shared<Route>(Route{id, {"uid-" + id, ""}, "token-" + id, traffic_token});
  }

  [[nodiscard]] RoutePtr find(std::string_view id) const override {
    const auto found = all.find(id);
    return found == all.end() ? nullptr : found->second;
  }
  [[nodiscard]] RoutePtr find_if(const std::function<bool(const Route&)>& test) const override {
    ++scans;
    for (const auto& [id, route] : all) {
      if (test(*route)) return route;
    }
    return nullptr;
  }

  std::map<std::string, RoutePtr, std::less<>> all;
  mutable int scans = 0;
};

std::string signed_url(const std::string& id, const std::string& operation = "read",
                       std::optional<std::string_view> expiration = std::nullopt) {
  return fmt::format(
      "/files?path=%2Fa&signature={}{}{}",
      net::percent_encode(net::envd_signature("/a", operation, "", "token-" + id, expiration)),
      expiration ? "&signature_expiration=" : "", expiration.value_or(""));
}

// Every port of every pod but port 1 is one server, which keeps the last request that it saw.
class GatewayTest : public net::LoopbackTest, public PodHost {
 protected:
  GatewayTest() {
    gateway.add(std::move(owned_routes));
    routes.add("open");
    routes.add("closed", "traffic");
  }

  Task<Result<net::StreamPtr>> dial(PodAddress pod, uint16_t port) override {
    dialled.push_back(fmt::format("{}:{}", pod.uid, port));
    if (port == 1) co_return fail(Code::kRefused, "nothing listens");
    co_return co_await net::connect_to_ip(loop, sandbox.address);
  }

  Task<> act_as_sandbox(net::Exchange& exchange) {
    seen = exchange.request();
    if (seen.path() == "/die") routes.all.clear();
    if (seen.path() == "/die" || seen.path() == "/garble") {
      (void)co_await exchange.upgrade(101, net::Headers());
    } else {
      (void)co_await net::echo_pieces(exchange);
    }
  }

  Task<> act_as_front(net::Exchange& exchange) {
    if (Protocol* protocol = gateway.protocol_of(exchange.request())) {
      co_return co_await gateway.serve(*protocol, exchange);
    }
    (void)co_await exchange.respond(net::error_response(404, "the API"));
  }

  Response call(std::string method, std::string target,
                const std::vector<net::Headers::Field>& fields = {}, std::string_view body = {}) {
    return ask(front.address, request(std::move(method), std::move(target), fields), body);
  }

  std::unique_ptr<FixedRoutes> owned_routes = std::make_unique<FixedRoutes>();
  FixedRoutes& routes = *owned_routes;
  std::vector<std::string> dialled;
  net::RequestHead seen;
  net::ConnectionPool connections{loop};
  Gateway gateway{loop, *this, connections, Limits()};
  Server sandbox = serve([this](net::Exchange& exchange) { return act_as_sandbox(exchange); });
  Server front = serve([this](net::Exchange& exchange) { return act_as_front(exchange); });
};

TEST_F(GatewayTest, RoutesEachRequestOfAConnectionByItself) {
  const net::StreamPtr client = LoopbackTest::dial(front.address);
  EXPECT_EQ(ask(*client, request("POST", "/kruise/open/80/a?b"), "hello").body, "hello");
  EXPECT_EQ(seen.target, "/a?b");
  EXPECT_EQ(ask(*client, request("GET", "/", {{"Host", "81-open.test"}})).status, 200);
  EXPECT_EQ(seen.headers.get("Host"), "81-open.test");
  EXPECT_EQ(ask(*client, request("GET", "/health", {{"E2b-Sandbox-Id", "closed"}})).status, 200);
  EXPECT_TRUE(holds(ask(*client, request("GET", "/health")).body, "the API"));
  EXPECT_EQ(join(dialled, " "), "uid-open:80 uid-open:81 uid-closed:49983");
}

TEST_F(GatewayTest, MasksTheHostForAllButTheAgent) {
  routes.all["masked"] = std::make_shared<Route>(
      Route{.sandbox_id = "masked", .pod = {"uid"}, .ingress = Ingress{"${PORT}.in:${PORT}"}});
  call("GET", "/", {{"Host", "81-masked.test"}, {"X-Forwarded-Host", "forged"}});
  EXPECT_EQ(seen.headers.get("Host"), "81.in:81");
  EXPECT_EQ(seen.headers.get("X-Forwarded-Host"), "81-masked.test");
  call("GET", "/health", {{"Host", "49983-masked.test"}});
  EXPECT_EQ(seen.headers.get("Host"), "49983-masked.test");
}

TEST_F(GatewayTest, AnswersThePreflightForATrafficTokenWithoutAskingTheSandbox) {
  const auto preflight = [&](const char* asked) {
    return call("OPTIONS", "/kruise/closed/80/", {{"Access-Control-Request-Headers", asked}});
  };
  EXPECT_EQ(preflight("content-type, e2b-traffic-access-token").status, 204);
  EXPECT_EQ(preflight("content-type").status, 403);
  EXPECT_TRUE(dialled.empty());
}

TEST_F(GatewayTest, GivesTheErrorsThatTheSdksMatchOn) {
  const auto failure = [&](const std::string& target) {
    const Response response = call("GET", target);
    EXPECT_EQ(response.status, 502);
    EXPECT_EQ(response.headers.get("Access-Control-Allow-Origin"), "*");
    return response.body;
  };
  EXPECT_EQ(failure("/kruise/none/80/"),
            R"({"code":502,"message":"The sandbox was not found","sandboxId":"none"})");
  EXPECT_EQ(json(failure("/kruise/open/1/")), json(R"({"code":502,"sandboxId":"open","port":1,
            "message":"The sandbox is running but port is not open"})"));
  EXPECT_TRUE(holds(failure("/kruise/open/80/garble"), "gave no valid answer"));
  EXPECT_TRUE(holds(failure("/kruise/open/80/die"), "was not found"));
  EXPECT_EQ(call("GET", "/kruise/open/x/").status, 400);
}

TEST_F(GatewayTest, RefusesBeforeDialling) {
  const net::Headers::Field token{"X-Access-Token", "token-closed"};
  const std::string agent = "/kruise/closed/49983";
  EXPECT_EQ(call("GET", agent + "/envs").status, 401);
  EXPECT_EQ(call("GET", agent + "/health/../envs").status, 401);
  EXPECT_EQ(call("GET", agent + "/envs", {{"X-Access-Token", "token-open"}}).status, 401);
  EXPECT_EQ(call("GET", agent + "/files?path=/a").status, 401);
  EXPECT_EQ(call("GET", agent + signed_url("open")).status, 401);
  EXPECT_EQ(call("POST", agent + signed_url("closed", "read")).status, 401);
  EXPECT_EQ(call("GET", agent + signed_url("closed"), {{"X-Access-Token", "wrong"}}).status, 401);
  EXPECT_EQ(call("POST", agent + "/init", {token}).status, 403);
  EXPECT_EQ(call("CONNECT", "localhost:80", {token, {"E2b-Sandbox-Id", "closed"}}).status, 403);
  EXPECT_EQ(call("GET", "/kruise/closed/80/", {token}).status, 403);
  EXPECT_EQ(call("GET", "/kruise/closed/80/health", {{"E2B-Traffic-Access-Token", "x"}}).status,
            403);
  EXPECT_EQ(join(dialled, " "), "");
}

TEST_F(GatewayTest, AdmitsWhatHasItsTokenOrNeedsNone) {
  const std::string agent = "/kruise/closed/49983";
  EXPECT_EQ(call("GET", agent + "/health").status, 200);
  EXPECT_EQ(call("OPTIONS", agent + "/envs").status, 200);
  EXPECT_EQ(call("GET", agent + signed_url("closed")).status, 200);
  EXPECT_EQ(
      call("GET", agent + "/envs",
           {{"X-Access-Token", "token-closed"}, {"Connection", "upgrade"}, {"Upgrade", "h2c"}})
          .status,
      200);
  EXPECT_FALSE(seen.headers.has("Upgrade"));
}

TEST_F(GatewayTest, KeepsSecretsFromTheSandbox) {
  const Response response = call("GET", "/kruise/closed/80/",
                                 {{"e2b-traffic-access-token", "traffic"},
                                  {"x-api-key", "key"},
                                  {"X-API-KEY", "key"},
                                  {"X-Sandbar-Init", "guess"},
                                  {"Authorization", "the app's own"}});
  EXPECT_EQ(response.status, 200);
  const std::vector<net::Headers::Field> expected{{"Host", "localhost"},
                                                  {"Authorization", "the app's own"}};
  EXPECT_EQ(seen.headers.fields(), expected);
}

TEST_F(GatewayTest, TellsATaskExecutorThatTheRequestIsAStrangers) {
  call("GET", "/kruise/open/5758/tasks", {{"Connection", "X-Sandbar-Relayed"}});
  EXPECT_EQ(seen.headers.get("X-Sandbar-Relayed"), "1");
}

TEST_F(GatewayTest, FindsTheSandboxOfASignedUrl) {
  EXPECT_EQ(call("POST", signed_url("open", "write", "99999999999"), {}, "data").body, "data");
  EXPECT_EQ(join(dialled, " "), "uid-open:49983");
  EXPECT_EQ(call("GET", signed_url("open", "read", "1")).body,
            R"({"code":401,"message":"signature is already expired"})");
  EXPECT_TRUE(holds(call("GET", "/files?path=/a").body, "missing signature"));
  EXPECT_EQ(call("GET", signed_url("none")).status, 401);

  // Long enough to use up the ration at once.
  EXPECT_EQ(call("GET", signed_url("none") + "&username=" + std::string(60'000, 'x')).status, 401);
  const Response refusal = call("GET", signed_url("none"));
  EXPECT_EQ(refusal.status, 429);
  EXPECT_EQ(refusal.headers.get("Retry-After"), "1");
}

TEST_F(GatewayTest, AnswersPreflightsThatNameNoSandbox) {
  const std::string wanted = "content-type,e2b-sandbox-id";
  for (const std::string& target : {signed_url("open"), std::string("/process.Process/Start")}) {
    const Response response = call("OPTIONS", target, {{"Access-Control-Request-Headers", wanted}});
    EXPECT_EQ(response.status, 204);
    EXPECT_EQ(response.headers.get("Access-Control-Allow-Origin"), "*");
    EXPECT_EQ(response.headers.get("Access-Control-Allow-Headers"), wanted);
  }
  EXPECT_EQ(call("OPTIONS", "/sandboxes").status, 404);
}

TEST(SignerSearch, RationsOnlyMisses) {
  FixedRoutes routes;
  SignerSearch search(routes);
  Time now = Time(1000s);
  const auto find = [&](const std::string& id) {
    return search.find({"GET", signed_url(id)}, now);
  };
  for (int i = 0; i < 200; ++i) {
    routes.add(std::to_string(i));
    EXPECT_EQ(find(std::to_string(i)).value()->sandbox_id, std::to_string(i));
  }
  for (int i = 0; i < SignerSearch::kMissesInABurst; ++i) {
    EXPECT_TRUE(fails(find("guess"), Code::kUnauthenticated));
  }

  const int scans = routes.scans;
  EXPECT_TRUE(fails(find("guess"), Code::kExhausted));
  EXPECT_TRUE(fails(find("0"), Code::kExhausted));
  EXPECT_TRUE(succeeds(find("199")));
  EXPECT_EQ(routes.scans, scans);
  now += SignerSearch::kTimePerMiss;
  EXPECT_TRUE(succeeds(find("0")));
}

}  // namespace
}  // namespace sandbar::gateway

// Where a request goes, and what the API makes of it.
#include "cli/fronts.h"
#include "gateway/destination.h"
#include "gateway/router_request.h"
#include "objects/names.h"
#include "target.h"

namespace sandbar::fuzz {
namespace {

// "METHOD TARGET", lines of "Name:value", an empty line, and the body, which is left in `input`.
net::RequestHead head_in(std::string_view& input) {
  const auto [line, rest] = cut(input, '\n');
  const auto [method, target] = cut(line, ' ');
  net::RequestHead head{std::string(method), "/" + std::string(target)};
  for (input = rest; !input.empty() && !input.starts_with('\n');) {
    const auto [field, after] = cut(input, '\n');
    head.headers.add(cut(field, ':').first, cut(field, ':').second);
    input = after;
  }
  return head;
}

void fuzz_routing(std::string_view input) {
  const net::RequestHead head = head_in(input);
  if (const auto named = gateway::destination_of(head); named && *named) {
    const gateway::Destination& destination = **named;
    require(destination.port != 0 && destination.target.starts_with('/'), "a port and a path");
    require(!destination.sandbox_id.empty() || head.path() == "/files", "a sandbox is named");
  }
  const auto path = net::percent_decode(head.path(), false);
  require(!path || *path != "/init" || gateway::is_agent_init(head.target), "/init is seen");
  if (const auto routed = gateway::RouterRequest::parse(head.headers)) {
    require(is_dns_subdomain(routed->sandbox.name) && is_dns_label(routed->sandbox.ns) &&
                routed->port != 0 && routed->timeout > 0s,
            "a sandbox, a port and a time");
  }
  std::ignore = head.query();
}

// A manager and its controllers, with a pool and one sandbox.
class FuzzedApi final : public cli::Fronts {
 public:
  FuzzedApi() {
    create_pool(1);
    manager_ = start();
    id_ = id_in(make(manager_));
  }

  // "@" in the target stands for the sandbox.
  net::Response send(net::RequestHead head, std::string_view body) {
    const size_t at = head.target.find('@');
    if (at != std::string::npos) head.target.replace(at, 1, id_);
    head.headers.set("X-API-Key", "key");
    PlainExchange& exchange = exchanges.emplace_back(std::move(head), std::string(body));
    manager_->requests.spawn(manager_->front.serve(exchange));
    executor.run_for(100ms);
    return exchange.response;
  }

 private:
  void TestBody() override {}

  ProcessPtr manager_;
  std::string id_;
};

void fuzz_api(std::string_view input) {
  // Making one takes as long as a hundred requests.
  constexpr int kRequestsOfOne = 200;
  static std::unique_ptr<FuzzedApi> api;
  static int requests = 0;
  if (requests++ % kRequestsOfOne == 0) api = std::make_unique<FuzzedApi>();
  net::RequestHead head = head_in(input);
  const net::Response response = api->send(std::move(head), input);
  require(response.status != 500, "bad input is no fault of the server's: " + response.body);
}

}  // namespace

std::vector<Target> routing_targets() {
  return {
      {"routing",
       fuzz_routing,
       {"GET a?b=c\nHost:80-abc.example.test", "GET kruise/ns--a/80/%69nit", "GET files?path=a",
        "GET init\nE2b-Sandbox-Id:a\nE2b-Sandbox-Port:80",
        ("GET \nX-Sandbox-ID:a\nX-Sandbox-Namespace:b\nX-Sandbox-Port:80\nX-Sandbox-Timeout:1.5\n"
         "X-Sandbox-Pod-IP:::ffff:192.0.2.1")}},
      {"api",
       fuzz_api,
       {R"(POST v2/sandboxes
Idempotency-Key:a

{"templateID":"pool","timeout":60,"metadata":{"a":"b"},"envVars":{"A":"b"},"autoPause":true,
"network":{"allowOut":["192.0.2.0/24"],"denyOut":["0.0.0.0/0"],"maskRequestHost":"a:${PORT}"}})",
        R"(POST kruise/api/sandboxes

{"templateID":"pool","metadata":{"e2b.agents.kruise.io/claim-timeout-seconds":"5",
"e2b.agents.kruise.io/image":"a","e2b.agents.kruise.io/cpu-limit":"1"}})",
        "GET v2/sandboxes?limit=1&state=running,paused&metadata=a%3Db&nextToken=YQ",
        "GET sandboxes/@/metrics?start=1&end=2", "GET v2/sandboxes/@/logs?cursor=1&limit=2",
        "POST sandboxes/@/timeout\n\n{\"timeout\":100}",
        "POST sandboxes/@/refreshes\n\n{\"duration\":100}",
        "POST sandboxes/@/connect\n\n{\"timeout\":100}", "POST sandboxes/@/pause\n\n{}",
        "POST sandboxes/@/fork\n\n{\"count\":2,\"timeout\":1}",
        "POST sandboxes/@/snapshots\n\n{\"name\":\"a:b\"}", "GET snapshots?limit=1",
        "PUT sandboxes/@/network\n\n{\"allowOut\":[\"*.example.test\"]}", "DELETE sandboxes/@",
        "POST api-keys\n\n{\"name\":\"a\"}", "POST volumes\n\n{\"name\":\"a\"}", "GET templates",
        "POST v3/templates\n\n{\"name\":\"a:b\",\"cpuCount\":1,\"memoryMB\":512}"}},
  };
}

}  // namespace sandbar::fuzz

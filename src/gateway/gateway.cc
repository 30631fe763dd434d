#include "gateway/gateway.h"

#include "base/async.h"
#include "base/digest.h"
#include "base/envd.h"
#include "gateway/destination.h"
#include "gateway/signer_search.h"
#include "net/envd_signature.h"
#include "net/proxy.h"

namespace sandbar::gateway {
namespace {

constexpr std::string_view kTrafficTokenHeader = "E2B-Traffic-Access-Token";
constexpr Duration kDialTime = 10s;

// SDKs that run in a browser must be able to read the gateway's own answers.
net::Response for_any_origin(net::Response response) {
  response.headers.add("Access-Control-Allow-Origin", "*");
  response.headers.add("Access-Control-Expose-Headers", "Retry-After");
  return response;
}

// The SDKs tell these failures apart by fragments of their messages.
net::Response bad_gateway(const Destination& destination, const Error& error) {
  JsonObject body{{"code", 502}, {"message", "The sandbox was not found"}};
  body["sandboxId"] = destination.sandbox_id;
  if (error.code != Code::kNotFound) {
    body["message"] = error.code == Code::kRefused
                          ? "The sandbox is running but port is not open"
                          : "The sandbox gave no valid answer: " + error.message;
    body["port"] = destination.port;
  }
  return net::json_response(502, body);
}

// A browser's preflight carries neither the routing headers nor the tokens of the request that it
// asks about. If that leaves no sandbox to ask, the gateway answers.
bool is_preflight_for_routing_headers(const net::RequestHead& request) {
  return request.method == "OPTIONS" &&
         request.headers.lists("Access-Control-Request-Headers", kSandboxIdHeader);
}

net::Response allow_preflight(const net::RequestHead& request) {
  net::Response response{.status = 204};
  response.headers.add("Access-Control-Allow-Methods", "GET, HEAD, POST, PUT, PATCH, DELETE");
  response.headers.add("Access-Control-Allow-Headers",
                       request.headers.get("Access-Control-Request-Headers"));
  response.headers.add("Access-Control-Max-Age", "7200");
  return response;
}

// `request` is as the sandbox would get it.
Result<> check_access(const net::RequestHead& request, const Route& route, uint16_t port,
                      Time now) {
  if (request.method == "CONNECT") {
    return fail(Code::kForbidden, "CONNECT is not passed on to sandboxes");
  }
  if (port == envd::kPort) {
    if (is_agent_init(request.target)) return fail(Code::kForbidden, "/init is internal");
    return net::check_envd_access(request, route.access_token, now);
  }
  const std::string_view shown = request.headers.get(kTrafficTokenHeader);
  if (route.traffic_token.empty() || secrets_equal(shown, route.traffic_token)) return {};
  return fail(Code::kForbidden, "The sandbox takes no public traffic, and the {} header is {}",
              kTrafficTokenHeader, shown.empty() ? "missing" : "invalid");
}

void withhold_from_sandbox(net::Headers& headers, uint16_t port) {
  headers.erase("X-API-Key");
  headers.erase(kTrafficTokenHeader);
  headers.erase(envd::kInitHeader);
  // A tunnel to the agent would carry requests past these checks.
  if (port == envd::kPort) headers.erase("Upgrade");
}

}  // namespace

class Gateway::Impl {
 public:
  Impl(Executor& executor, const Routes& routes, PodHost& host, net::ConnectionPool& connections)
      : executor_(executor),
        routes_(routes),
        host_(host),
        signers_(routes),
        proxy_(executor, connections) {}

  // Gives the gateway's own answer, or nothing if the sandbox's has been passed on.
  Task<std::optional<net::Response>> handle(net::Exchange& exchange) {
    const net::RequestHead& original = exchange.request();
    std::optional<Result<Destination>> named = destination_of(original);
    if (!named) co_return allow_preflight(original);
    if (!*named) co_return net::error_response(named->error());
    Destination& destination = **named;

    RoutePtr route;
    if (destination.sandbox_id.empty()) {
      if (original.method == "OPTIONS") co_return allow_preflight(original);
      Result<RoutePtr> signer = signers_.find(original, executor_.now());
      if (!signer) co_return net::error_response(signer.error());
      route = std::move(*signer);
      destination.sandbox_id = route->sandbox_id;
    } else {
      route = routes_.find(destination.sandbox_id);
      if (!route) co_return bad_gateway(destination, Error{Code::kNotFound});
    }

    net::RequestHead request{original.method, std::move(destination.target), original.headers};
    const Result<> allowed = check_access(request, *route, destination.port, executor_.now());
    if (!allowed) co_return net::error_response(allowed.error());
    withhold_from_sandbox(request.headers, destination.port);

    net::Upstream upstream = upstream_of(route->pod, destination.port);
    const Result<> forwarded =
        co_await proxy_.forward(exchange, std::move(request), std::move(upstream));
    if (forwarded) co_return std::nullopt;
    // A sandbox that is killed under a request fails it in any number of ways.
    const bool gone = routes_.find(destination.sandbox_id) == nullptr;
    co_return bad_gateway(destination, gone ? Error{Code::kNotFound} : forwarded.error());
  }

 private:
  net::Upstream upstream_of(const PodAddress& pod, uint16_t port) {
    return {pod.uid, port, [this, pod, port] {
              return with_timeout(executor_, kDialTime, "connect", host_.dial(pod, port));
            }};
  }

  Executor& executor_;
  const Routes& routes_;
  PodHost& host_;
  SignerSearch signers_;
  net::Proxy proxy_;
};

Gateway::Gateway(Executor& executor, const Routes& routes, PodHost& host,
                 net::ConnectionPool& connections)
    : impl_(std::make_unique<Impl>(executor, routes, host, connections)) {}

Gateway::~Gateway() = default;

bool Gateway::claims(const net::RequestHead& request) const {
  return destination_of(request).has_value() || is_preflight_for_routing_headers(request);
}

Task<> Gateway::serve(net::Exchange& exchange) {
  std::optional<net::Response> own = co_await impl_->handle(exchange);
  if (own) (void)co_await exchange.respond(for_any_origin(std::move(*own)));
}

}  // namespace sandbar::gateway

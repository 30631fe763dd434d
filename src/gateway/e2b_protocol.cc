#include "gateway/e2b_protocol.h"

#include "base/digest.h"
#include "base/envd.h"
#include "gateway/destination.h"
#include "net/envd_signature.h"

namespace sandbar::gateway {
namespace {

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
// asks about. If that leaves no sandbox to ask, or none that may be asked, the gateway answers.
bool is_preflight_for(const net::RequestHead& request, std::string_view header) {
  return request.method == "OPTIONS" &&
         request.headers.lists("Access-Control-Request-Headers", header);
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
  if (route.upgrading) return fail(Code::kUnavailable, "The sandbox is being upgraded");
  if (route.wants_jwt) {
    return fail(Code::kUnavailable, "The sandbox asks for JWTs, which this release cannot verify");
  }
  if (!route.ingress) return fail(Code::kUnavailable, "{}", route.ingress.error().message);
  if (port == envd::kPort) return net::check_envd_access(request, route.access_token, now);
  const std::string_view shown = request.headers.get(kTrafficTokenHeader);
  if (route.traffic_token.empty() || secrets_equal(shown, route.traffic_token)) return {};
  return fail(Code::kForbidden, "The sandbox takes no public traffic, and the {} header is {}",
              kTrafficTokenHeader, shown.empty() ? "missing" : "invalid");
}

// What check_access() goes by.
std::string_view credential_for(const net::RequestHead& request, const Route& route,
                                uint16_t port) {
  if (port != envd::kPort) return route.traffic_token.empty() ? "none" : "traffic token";
  if (route.access_token.empty() || net::is_open_on_envd(request)) return "none";
  const bool by_url = request.path() == "/files" && request.headers.get(envd::kTokenHeader).empty();
  return by_url ? "signature" : "access token";
}

// The agent answers a few requests without its token, and those must not cost a wake.
bool may_wake(const net::RequestHead& request, const Route& route, uint16_t port, Time now) {
  if (port != envd::kPort || route.access_token.empty()) return true;
  if (secrets_equal(request.headers.get(envd::kTokenHeader), route.access_token)) return true;
  const Result<net::SignedUrl> url = net::SignedUrl::of(request, now);
  return url && url->signed_with(route.access_token);
}

}  // namespace

net::Response for_any_origin(net::Response response) {
  response.headers.add("Access-Control-Allow-Origin", "*");
  response.headers.add("Access-Control-Expose-Headers", "Retry-After");
  return response;
}

bool E2bProtocol::claims(const net::RequestHead& request) const {
  return destination_of(request).has_value() || is_preflight_for(request, kSandboxIdHeader);
}

Task<> E2bProtocol::serve(net::Exchange& exchange) {
  std::optional<net::Response> own = co_await handle(exchange);
  if (!own) co_return;
  metrics::Counter("sandbar_gateway_own_answers_total",
                   "Requests for sandboxes that the gateway answered itself",
                   {{"status", std::to_string(own->status)}})
      .add();
  std::ignore = co_await exchange.respond(for_any_origin(std::move(*own)));
}

Task<std::optional<net::Response>> E2bProtocol::handle(net::Exchange& exchange) {
  const net::RequestHead& original = exchange.request();
  std::optional<Result<Destination>> named = destination_of(original);
  if (!named) co_return allow_preflight(original);
  if (!*named) co_return net::error_response(named->error());
  Destination& destination = **named;

  RoutePtr route;
  if (destination.sandbox_id.empty()) {
    if (original.method == "OPTIONS") co_return allow_preflight(original);
    Result<RoutePtr> signer = co_await find_signer(original);
    if (!signer) co_return net::error_response(signer.error());
    route = std::move(*signer);
    destination.sandbox_id = route->sandbox_id;
  } else if (route = routes_.find(destination.sandbox_id); !route) {
    Result<RoutePtr> sought = co_await routes_.seek(destination.sandbox_id);
    if (!sought) co_return net::error_response(503, sought.error().message);
    if (!*sought) co_return bad_gateway(destination, Error{Code::kNotFound});
    route = std::move(*sought);
  }

  net::RequestHead request{original.method, std::move(destination.target), original.headers};
  if (!route->traffic_token.empty() && is_preflight_for(original, kTrafficTokenHeader)) {
    co_return allow_preflight(original);
  }
  const Result<> allowed = check_access(request, *route, destination.port, executor_.now());
  carrier_.announce({request, route->sandbox_id, destination.port,
                     credential_for(request, *route, destination.port), allowed.has_value()});
  if (!allowed) co_return net::error_response(allowed.error());
  if (route->paused) {
    Result<RoutePtr> awake = RoutePtr();
    if (may_wake(request, *route, destination.port, executor_.now())) {
      awake = co_await routes_.wake(destination.sandbox_id);
    }
    if (!awake) co_return net::error_response(503, awake.error().message);
    if (!*awake) co_return bad_gateway(destination, Error{Code::kNotFound});
    route = std::move(*awake);
  }

  const Result<> forwarded = co_await carrier_.forward(exchange, std::move(request), route->pod,
                                                       destination.port, *route->ingress);
  if (forwarded) co_return std::nullopt;
  const Error error = forwarded.error();
  if (error.code == Code::kExhausted) co_return net::error_response(503, error.message);
  if (error.code == Code::kForbidden) co_return net::error_response(error);
  // A sandbox that is killed under a request fails it in any number of ways.
  const RoutePtr now = routes_.find(destination.sandbox_id);
  const bool gone = !now || now->paused;
  co_return bad_gateway(destination, gone ? Error{Code::kNotFound} : error);
}

Task<Result<RoutePtr>> E2bProtocol::find_signer(const net::RequestHead& request) {
  Result<RoutePtr> signer = signers_.find(request, executor_.now());
  if (!signer.failed_with(Code::kUnauthenticated) ||
      !net::SignedUrl::of(request, executor_.now())) {
    co_return signer;
  }
  if (co_await routes_.catch_up()) signer = signers_.find(request, executor_.now());
  co_return signer;
}

}  // namespace sandbar::gateway

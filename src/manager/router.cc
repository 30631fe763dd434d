#include "manager/router.h"

#include "base/async.h"
#include "base/log.h"

namespace sandbar::manager {
namespace {

// The segments at the pattern's stars, if the path has its shape.
std::optional<std::vector<std::string>> match_path(std::string_view pattern,
                                                   std::string_view path) {
  const auto wanted = split(pattern, '/');
  const auto actual = split(path, '/');
  if (wanted.size() != actual.size()) return std::nullopt;
  std::vector<std::string> arguments;
  for (size_t at = 0; at < wanted.size(); ++at) {
    if (wanted[at] == "*") {
      auto decoded = net::percent_decode(actual[at], false);
      if (!decoded || decoded->empty()) return std::nullopt;
      arguments.push_back(std::move(*decoded));
    } else if (wanted[at] != actual[at]) {
      return std::nullopt;
    }
  }
  return arguments;
}

}  // namespace

void Router::add(Route route) {
  const auto place = route.applies ? routes_.begin() : routes_.end();
  routes_.insert(place, std::move(route));
}

Task<> Router::serve(net::Exchange& exchange) {
  Reply reply = co_await dispatch(exchange);
  if (!reply) {
    const Error error = reply.error();
    if (error.code == Code::kInternal || error.code == Code::kTimeout) {
      log::warn("{} {}: {}", exchange.request().method, exchange.request().path(), error.message);
    }
    reply = net::error_response(error);
  }
  // If the client has gone, there is nobody to tell.
  if (reply->status != 0) std::ignore = co_await exchange.respond(std::move(*reply));
}

Task<Reply> Router::dispatch(net::Exchange& exchange) {
  const net::RequestHead& head = exchange.request();
  const Result<Principal> principal = keys_.identify(head.headers.get("X-API-Key"));
  const std::string_view method = head.method == "HEAD" ? "GET" : std::string_view(head.method);
  for (const Route& route : routes_) {
    if (route.method != method) continue;
    auto arguments = match_path(route.pattern, head.path());
    if (!arguments) continue;
    Request request{.exchange = exchange, .arguments = std::move(*arguments)};
    if (route.access != Access::kOpen) {
      if (!principal) co_return principal.error();
      if (route.access == Access::kAdmin && !principal->admin) {
        co_return fail(Code::kForbidden, "only the admin key may do this");
      }
      request.principal = *principal;
      if (route.applies && !route.applies(request)) continue;
      if (!route.reads_own_body) {
        CO_TRY_ASSIGN(request.body, co_await read_json(exchange));
      }
    }
    co_return co_await route.handler(request);
  }
  if (!principal) co_return principal.error();
  // Not 404, which the SDKs would report as a sandbox that has gone.
  co_return fail(Code::kUnsupported, "this release does not support {} {}", head.method,
                 quote(head.path()));
}

Task<Result<Json>> Router::read_json(net::Exchange& exchange) {
  const auto text = co_await with_timeout(executor_, kBodyTime, "read the request's body",
                                          exchange.read_body(kMostBodyBytes));
  if (text.failed_with(Code::kTooLarge)) {
    co_return fail(Code::kTooLarge, "the request's body is too large: the limit is {} MiB",
                   kMostBodyBytes >> 20U);
  }
  if (!text) co_return fail(Code::kInvalid, "{}", text.error().message);
  if (trim(*text).empty()) co_return Json(JsonObject());
  CO_TRY_ASSIGN(Json body, parse_json(*text));
  if (!body.is_object()) co_return fail(Code::kInvalid, "the request's body must be a JSON object");
  co_return body;
}

}  // namespace sandbar::manager

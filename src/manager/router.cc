#include "manager/router.h"

#include "base/async.h"
#include "base/log.h"

namespace sandbar::manager {
namespace {

constexpr std::string_view kKruisePrefix = "/kruise/api/";
constexpr Duration kLongWait = 30s;

// The segments at the pattern's stars, if the path has its shape.
std::optional<std::vector<std::string>> match_path(std::string_view pattern,
                                                   const std::vector<std::string_view>& actual) {
  const auto wanted = split(pattern, '/');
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

Result<Json> parse_request_body(std::string_view text) {
  if (trim(text).empty()) return Json(JsonObject());
  TRY_ASSIGN(Json body, parse_json(text));
  if (!body.is_object()) return fail(Code::kInvalid, "the request's body must be a JSON object");
  return body;
}

Reply refuse_body(const Request& request, const Error& error) {
  if (error.code == Code::kTooLarge) {
    return fail(Code::kTooLarge, "the request's body is too large: the limit is {} MiB",
                Router::kMostBodyBytes >> 20U);
  }
  if (error.code == Code::kTimeout) return refusal(request, 408, error.message);
  return Error{error.code == Code::kExhausted ? error.code : Code::kInvalid, error.message};
}

}  // namespace

net::Response refusal(const Request& request, int status, std::string_view message) {
  net::Response response = net::error_response(status, message);
  if (request.manner == Manner::kKruise) {
    response.body = to_json(JsonObject{{"code", status},
                                       {"message", message},
                                       {"request_id", request.head().headers.get("X-Request-ID")},
                                       {"headers", JsonObject()}});
  }
  return response;
}

Task<Result<>> until_client_leaves(Request& request) {
  co_await request.exchange.disconnected();
  co_return Result<>();
}

Router::Meter::Meter(std::string route_name)
    : route(std::move(route_name)),
      timing("sandbar_api_request_seconds", "Time taken to answer", {{"route", route}}) {}

void Router::Meter::record(int status, Duration taken) {
  timing.observe(taken);
  auto counter = by_status.find(status);
  if (counter == by_status.end()) {
    const StringMap labels{{"route", route}, {"status", std::to_string(status)}};
    counter = by_status.try_emplace(status, "sandbar_api_requests_total", "Answers", labels).first;
  }
  counter->second.add();
}

Router::Router(Executor& executor, KeyRing& keys, Manner bare_paths, size_t most_requests)
    : executor_(executor),
      keys_(keys),
      bare_paths_(bare_paths),
      requests_(most_requests, "requests under way") {}

void Router::add(Route route) {
  const auto position = route.applies ? routes_.begin() : routes_.end();
  routes_.insert(position, Entry{std::move(route)});
}

std::vector<std::string> Router::routes() const {
  std::vector<std::string> names;
  for (const Entry& entry : routes_)
    names.push_back(entry.route.method + " " + entry.route.pattern);
  return names;
}

Task<> Router::serve(net::Exchange& exchange, bool secure) {
  const Time began = executor_.now();
  Request request{.exchange = exchange, .secure = secure};
  request.prefixed = request.head().path().starts_with(kKruisePrefix);
  request.manner = request.prefixed ? Manner::kKruise : bare_paths_;
  Meter* meter = &unrouted_;
  Reply reply = co_await dispatch(request, meter);
  request.body = nullptr;  // It is no longer counted, and the client may be slow to read.
  if (!reply) {
    const Error error = reply.error();
    if (error.code == Code::kInternal || error.code == Code::kTimeout) {
      log::warn("{} {}: {}", exchange.request().method, exchange.request().path(), error.message);
    }
    const bool forbidden = request.manner == Manner::kKruise && is_over_quota(error);
    reply = refusal(request, forbidden ? 403 : http_status(error.code), error.message);
  }
  const int status = reply->status;
  const Answered answered{meter->route, status, executor_.now() - began};
  for (const Observer& observer : observers_) observer(request, answered);
  if (status == 0) co_return;
  // The SDKs repeat a 429, 503 or 504 within their 60 s. After a long wait that would only turn the
  // message into a timeout of their own, and work that timed out may yet be done.
  if (status == 504 || (status >= 429 && executor_.now() - began >= kLongWait)) {
    reply->headers.set("Should-Retry", "false");
  }
  // If the client has gone, there is nobody to tell.
  std::ignore = co_await exchange.respond(std::move(*reply));
  meter->record(status, executor_.now() - began);
}

void Router::announce(const Request& request, int status) {
  const Answered answered{unrouted_.route, status};
  for (const Observer& observer : observers_) observer(request, answered);
}

Task<Reply> Router::dispatch(Request& request, Meter*& meter) {
  const net::RequestHead& head = request.head();
  const Result<Principal> principal = co_await keys_.identify(head.headers.get("X-API-Key"));
  const std::string_view method = head.method == "HEAD" ? "GET" : std::string_view(head.method);
  const auto path = split(head.path().substr(request.prefixed ? kKruisePrefix.size() - 1 : 0), '/');
  for (Entry& entry : routes_) {
    const Route& route = entry.route;
    if (route.method != method) continue;
    auto arguments = match_path(route.pattern, path);
    if (!arguments) continue;
    request.arguments = std::move(*arguments);
    if (route.access != Access::kOpen) {
      if (!principal) co_return principal.error();
      request.principal = *principal;
    }
    if (route.applies && !route.applies(request)) continue;
    if (!entry.meter) entry.meter.emplace(route.method + " " + route.pattern);
    meter = &*entry.meter;
    if (route.access == Access::kAdmin && !request.principal.root) {
      co_return fail(Code::kForbidden, "only the admin key may do this");
    }
    if (route.access == Access::kOpen) co_return co_await route.handler(request);
    Reply reply = co_await answer(route, request);
    // It is this server's credentials that the store has refused, not the client's.
    if (reply.failed_with(Code::kUnauthenticated)) {
      co_return Error{Code::kUnavailable, reply.error().message};
    }
    co_return reply;
  }
  if (!principal) co_return principal.error();
  // Not 404, which the SDKs would report as a sandbox that has gone.
  co_return fail(Code::kUnsupported, "this release does not support {} {}", head.method,
                 quote(head.path()));
}

Task<Reply> Router::answer(const Route& route, Request& request) {
  const std::string& team = request.principal.team;
  CO_TRY_ASSIGN(const Subscription counted, requests_.enter(team));
  Subscription weighed;
  if (!route.reads_own_body) {
    const auto text = co_await with_timeout(executor_, kBodyTime, "read the request's body",
                                            request.exchange.read_body(kMostBodyBytes));
    if (!text) co_return refuse_body(request, text.error());
    CO_TRY_ASSIGN(weighed, body_bytes_.enter(team, text->size()));
    CO_TRY_ASSIGN(request.body, parse_request_body(*text));
  }
  co_return co_await route.handler(request);
}

}  // namespace sandbar::manager

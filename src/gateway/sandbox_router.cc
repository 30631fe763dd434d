#include "gateway/sandbox_router.h"

#include <algorithm>
#include <array>

#include "base/digest.h"
#include "base/envd.h"
#include "controllers/agentsandbox/children.h"
#include "gateway/wrapped_exchange.h"
#include "objects/agentsandbox.h"
#include "objects/patch.h"

namespace sandbar::gateway {
namespace {

// A server may open its port a moment after its pod is Ready.
constexpr std::array<Duration, 3> kRedialPauses{200ms, 400ms, 800ms};

// An exchange that can tell when its sandbox has been silent for too long. Only the wait for the
// answer's head is bounded, from the last piece of the request.
class WatchedExchange final : public WrappedExchange {
 public:
  WatchedExchange(Executor& executor, net::Exchange& inner)
      : WrappedExchange(inner), executor_(executor) {}

  Task<Result<>> fail_after_silence(Duration limit) {
    for (heard_ = executor_.now(); answered_ || executor_.now() < heard_ + limit;) {
      co_await sleep_for(executor_, answered_ ? 24h : heard_ + limit - executor_.now());
    }
    co_return timed_out("wait for the sandbox", limit);
  }

  Task<Result<std::string_view>> read() override {
    heard_ = executor_.now();
    return WrappedExchange::read();
  }
  Task<Result<>> respond(net::Response response) override {
    answered_ = true;
    return WrappedExchange::respond(std::move(response));
  }
  Task<Result<>> start(int status, net::Headers headers, std::optional<uint64_t> length) override {
    answered_ = true;
    return WrappedExchange::start(status, std::move(headers), length);
  }
  Task<Result<net::Stream*>> upgrade(int status, net::Headers headers) override {
    answered_ = true;
    return WrappedExchange::upgrade(status, std::move(headers));
  }

 private:
  Executor& executor_;
  Time heard_;
  bool answered_ = false;
};

net::Response detailed(int status, std::string_view detail) {
  net::Response response = net::json_response(status, JsonObject{{"detail", detail}});
  if (status == 401) response.headers.add("WWW-Authenticate", "Bearer");
  if (status == 503) response.headers.add("Retry-After", "1");
  return response;
}

// A browser on this machine calls from loopback for whichever site it shows. Across origins it says
// so; a site that has pointed its own name at loopback shows in the Host. A page cannot add headers
// to a WebSocket, whose other clients send an Origin too.
bool may_be_a_web_pages(const net::Headers& headers) {
  if (headers.has("Origin") && !headers.has("Upgrade")) return true;
  const std::string host = to_lower(cut(headers.get("Host"), ':').first);
  const bool address =
      host.starts_with('[') || host.find_first_not_of("0123456789.") == std::string::npos;
  return !address && host != "localhost" && !host.ends_with(".localhost");
}

// Clients look a sandbox up afresh after a 5xx, and a 404 would read as a missing file.
int status_of_failed_route(Code code) {
  if (code == Code::kForbidden) return 403;
  if (code == Code::kExhausted) return 503;
  return code == Code::kTimeout ? 504 : 502;
}

// A template that declares the runtime's port has a server of its own there, even while that is
// starting or down.
bool agent_stands_in(const Object& pod) {
  for (const std::string_view list : {"containers", "initContainers"}) {
    for (const JsonView container : pod.spec()[list].items()) {
      for (const JsonView port : container["ports"].items()) {
        if (port["containerPort"].integer() == runtime_protocol::kPort) return false;
      }
    }
  }
  const JsonView agent = agentsandbox::agent_container_in(pod);
  return find_named(agent["env"], runtime_protocol::kVariable).present();
}

net::RequestHead for_sandbox(net::RequestHead request, const PodAddress& pod, uint16_t port) {
  net::Headers& headers = request.headers;
  const std::string host(headers.get("Host"));
  if (!headers.has("X-Forwarded-Host")) headers.set("X-Forwarded-Host", host);
  if (!headers.has("X-Forwarded-Proto")) headers.set("X-Forwarded-Proto", "http");
  headers.set("Host", net::Address{pod.ip, port}.to_string());
  headers.erase("Authorization");
  headers.erase(runtime_protocol::kSecretHeader);
  // It would no longer match the Host, and servers check that.
  if (headers.has("Upgrade")) headers.erase("Origin");
  return request;
}

}  // namespace

Task<> SandboxRouter::serve(net::Exchange& exchange) {
  const net::RequestHead& head = exchange.request();
  net::Response own;
  if (head.path() == "/healthz" && !claims(head)) {
    own = net::json_response(200, JsonObject{{"status", "ok"}});
  } else if (const Result<> admitted = admit(exchange); !admitted) {
    own = detailed(http_status(admitted.error().code), admitted.error().message);
  } else if (auto request = RouterRequest::parse(head.headers); !request) {
    own = detailed(400, request.error().message);
  } else {
    const Result<> routed = co_await route(exchange, std::move(*request));
    if (routed) co_return;
    own = detailed(status_of_failed_route(routed.error().code), routed.error().message);
  }
  std::ignore = co_await exchange.respond(std::move(own));
}

Result<> SandboxRouter::admit(const net::Exchange& exchange) const {
  const net::RequestHead& request = exchange.request();
  if (access_.token.empty()) {
    using enum RouterAccess::Open;
    const bool local = exchange.from_loopback() && !may_be_a_web_pages(request.headers) &&
                       !request.headers.has("Forwarded") &&
                       !request.headers.has("X-Forwarded-For") && !request.headers.has("X-Real-IP");
    if (access_.open == kToAll || (access_.open == kToThisMachine && local)) return {};
    return fail(Code::kForbidden,
                "X-Sandbox-ID is not served on this port without ROUTER_AUTH_TOKEN: set that, or "
                "use the port of --router-listen");
  }
  const auto [scheme, token] = cut(request.headers.get("Authorization"), ' ');
  if (equal_ignoring_case(scheme, "Bearer") && secrets_equal(trim(token), access_.token)) return {};
  return fail(Code::kUnauthenticated, "Authorization must hold the router's bearer token");
}

Task<Result<>> SandboxRouter::route(net::Exchange& exchange, RouterRequest request) {
  Executor& executor = context_.executor;
  for (size_t attempt = 0;; ++attempt) {
    CO_TRY_ASSIGN(const SandboxWaker::Visit visit, co_await waker_.visit(request));
    carrier_.announce({exchange.request(), request.sandbox.to_string(), request.port,
                       access_.token.empty() ? "none" : "router token", true});
    WatchedExchange watched(executor, exchange);
    const Result<> outcome = co_await first_of(executor, deliver(watched, visit, request.port),
                                               watched.fail_after_silence(request.timeout));
    if (outcome) co_return outcome;
    const bool unsent = outcome.failed_with(Code::kRefused) || outcome.failed_with(Code::kNotFound);
    if (!unsent || attempt == kRedialPauses.size()) {
      co_return outcome.error().within(
          fmt::format("sandbox {}, port {}", request.sandbox.to_string(), request.port));
    }
    co_await sleep_for(executor, kRedialPauses.at(attempt));
  }
}

Task<Result<>> SandboxRouter::deliver(net::Exchange& exchange, const SandboxWaker::Visit& visit,
                                      uint16_t port) {
  const PodAddress pod = agentsandbox::address_of_pod(*visit.pod, *visit.sandbox, context_.vault);
  if (port == envd::kPort && !pod.agent_secret.empty()) {
    co_return fail(Code::kForbidden, "X-Sandbox-Port names the agent's own port");
  }
  net::RequestHead request = for_sandbox(exchange.request(), pod, port);
  const Result<> direct = co_await carrier_.forward(exchange, request, pod, port);
  if (!direct.failed_with(Code::kRefused) || port != runtime_protocol::kPort ||
      !runtime_protocol::is_route(request.path()) || !agent_stands_in(*visit.pod)) {
    co_return direct;
  }
  request.target.insert(0, runtime_protocol::kPrefix);
  request.headers.erase("Connection");  // It could name the next header, and have it dropped.
  request.headers.set(runtime_protocol::kSecretHeader, pod.agent_secret);
  co_return co_await carrier_.forward(exchange, std::move(request), pod, envd::kPort);
}

}  // namespace sandbar::gateway

#include "gateway/carrier.h"

#include "base/async.h"
#include "base/envd.h"
#include "base/task_protocol.h"
#include "gateway/destination.h"
#include "objects/names.h"

namespace sandbar::gateway {
namespace {

metrics::Counter forward_counter(const std::string& outcome) {
  return {"sandbar_gateway_forwarded_total",
          "Requests sent to sandboxes, by whether an answer came back",
          {{"outcome", outcome}}};
}

void withhold_from_sandbox(net::Headers& headers, uint16_t port) {
  headers.erase("X-API-Key");
  headers.erase(kTrafficTokenHeader);
  headers.erase(envd::kInitHeader);
  // A tunnel to the agent would carry requests past the gateway's checks.
  if (port == envd::kPort) headers.erase("Upgrade");
  if (port != task_protocol::kPort) return;
  // The executor trusts its loopback, which is where a dial may arrive. The proxy would drop a
  // header that Connection names.
  headers.erase("Connection");
  headers.set(task_protocol::kRelayedHeader, "1");
}

void mask_host(net::Headers& headers, const std::string& mask) {
  if (mask.empty()) return;
  headers.set("X-Forwarded-Host", std::string(headers.get("Host")));
  headers.set("Host", mask);
}

// A server may choose its certificate by this, and may compare it with the Host.
std::string tls_name_of(std::string_view host) {
  const std::string name = to_lower(cut(host, ':').first);
  return is_dns_subdomain(name) ? name : "localhost";
}

}  // namespace

Carrier::Carrier(Executor& executor, PodHost& host, net::ConnectionPool& connections,
                 const Limits& limits)
    : executor_(executor),
      host_(host),
      proxy_(executor, connections),
      // Shares are taken of whichever runs out first.
      connections_("connections", std::min(limits.connections, limits.requests)),
      pending_("pending requests", limits.pending),
      retries_("retries", limits.retries),
      dial_time_("sandbar_gateway_dial_seconds", "Time taken to connect to a sandbox"),
      passed_(forward_counter("answered")),
      failed_(forward_counter("failed")) {}

Task<Result<>> Carrier::forward(net::Exchange& exchange, net::RequestHead request, PodAddress pod,
                                uint16_t port, const Ingress& ingress) {
  if (request.method == "CONNECT") {
    co_return fail(Code::kForbidden, "CONNECT is not passed on to sandboxes");
  }
  if (port == envd::kPort && is_agent_init(request.target)) {
    co_return fail(Code::kForbidden, "/init is internal");
  }
  CO_TRY_ASSIGN(const Subscription counted, connections_.enter(pod.uid));
  withhold_from_sandbox(request.headers, port);
  if (port != envd::kPort) mask_host(request.headers, ingress.host_for(port));
  const std::string name = ingress.speaks_tls(port) ? tls_name_of(request.headers.get("Host")) : "";
  net::Upstream upstream{pod.uid, port, [this, &pod, port, &name] { return dial(pod, port, name); },
                         [this, &pod, port, &name] { return redial(pod, port, name); }};
  Result<> outcome = co_await proxy_.forward(exchange, std::move(request), std::move(upstream));
  (outcome ? passed_ : failed_).add();
  co_return outcome;
}

Task<Result<net::StreamPtr>> Carrier::connect(const PodAddress& pod, uint16_t port,
                                              const std::string& tls_name) {
  auto stream = co_await host_.dial(pod, port);
  if (!stream || tls_name.empty()) co_return stream;
  if (!tls_) {
    // The dial has found the right sandbox, and its certificate is whatever it made itself.
    CO_TRY_ASSIGN(tls_, net::TlsClient::make({.verify = false}));
  }
  stream = co_await tls_->connect(std::move(*stream), tls_name);
  if (stream) co_return stream;
  co_return fail(Code::kUnavailable, "the port is one of httpsPorts: {}", stream.error().message);
}

Task<Result<net::StreamPtr>> Carrier::dial(const PodAddress& pod, uint16_t port,
                                           const std::string& tls_name) {
  CO_TRY_ASSIGN(const Subscription counted, pending_.enter(pod.uid));
  const Time began = executor_.now();
  auto stream =
      co_await with_timeout(executor_, kDialTime, "connect", connect(pod, port, tls_name));
  dial_time_.observe(executor_.now() - began);
  co_return stream;
}

Task<Result<net::StreamPtr>> Carrier::redial(const PodAddress& pod, uint16_t port,
                                             const std::string& tls_name) {
  CO_TRY_ASSIGN(const Subscription counted, retries_.enter(pod.uid));
  co_return co_await dial(pod, port, tls_name);
}

}  // namespace sandbar::gateway

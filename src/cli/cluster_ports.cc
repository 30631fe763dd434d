#include "cli/cluster_ports.h"

#include <unistd.h>

#include "base/metrics.h"
#include "cli/process.h"
#include "controllers/webhooks/certificate.h"

namespace sandbar::cli {
namespace {

constexpr size_t kMostOperatorConnections = 64;

void measure_process() {
  const auto sizes = read_file("/proc/self/statm");
  const auto pages = parse_number<int64_t>(sizes ? cut(cut(*sizes, ' ').second, ' ').first : "");
  metrics::Gauge("process_resident_memory_bytes", "Resident memory")
      .set(static_cast<double>(pages.value_or(0) * ::sysconf(_SC_PAGESIZE)));
  metrics::Gauge("process_cpu_seconds_total", "CPU time used")
      .set(static_cast<double>(std::clock()) / CLOCKS_PER_SEC);
}

}  // namespace

Result<> OperatorPorts::open(const ClusterOptions& options) {
  TRY(serve_at(options.health_address, "--health-probe-bind-address",
               std::bind_front(&OperatorPorts::serve_health, this), {}));
  const bool secure = options.metrics_secure && options.metrics_address != "0";
  if (secure) TRY(prepare_tls(options));
  return serve_at(options.metrics_address, "--metrics-bind-address",
                  std::bind_front(&OperatorPorts::serve_metrics, this, secure),
                  secure ? tls_.wrapper() : net::StreamWrapper());
}

Result<> OperatorPorts::serve_at(std::string_view address, std::string_view flag,
                                 net::Handler handler, net::StreamWrapper wrap) {
  if (address == "0" || address.empty()) return {};
  TRY_ASSIGN(Fd listener, listen_on(address, flag));
  TRY_ASSIGN(servers_.emplace_back(),
             net::HttpServer::start(loop_, std::move(listener), std::move(handler),
                                    {.connections = kMostOperatorConnections, .idle_time = 90s},
                                    std::move(wrap)));
  return {};
}

Result<> OperatorPorts::prepare_tls(const ClusterOptions& options) {
  if (const Path folder = options.metrics_cert_folder; !folder.empty()) {
    return tls_.follow_files(loop_, folder / options.metrics_cert_name,
                             folder / options.metrics_cert_key);
  }
  TRY_ASSIGN(const net::TlsIdentity identity,
             webhooks::make_certificate("localhost", loop_.now(), std::chrono::years(10)));
  return tls_.set_identity(identity);
}

Task<> OperatorPorts::serve_health(net::Exchange& exchange) const {
  const std::string_view path = exchange.request().path();
  net::Response response{.body = "ok\n"};
  if (path != "/healthz" && path != "/readyz") {
    response = net::error_response(404, "this port serves /healthz and /readyz");
  } else if (path == "/readyz" && !ready_) {
    response = net::error_response(503, "starting or stopping: the log says what it waits for");
  }
  std::ignore = co_await exchange.respond(std::move(response));
}

Task<> OperatorPorts::serve_metrics(bool guarded, net::Exchange& exchange) {
  Result<> permitted;
  if (exchange.request().path() != "/metrics") {
    permitted = fail(Code::kNotFound, "this port serves /metrics");
  } else if (guarded) {
    permitted = co_await authorise(std::string(exchange.request().headers.get("Authorization")));
  }
  net::Response response;
  if (permitted) {
    measure_process();
    response.headers.add("Content-Type", "text/plain; version=0.0.4; charset=utf-8");
    response.body = metrics::expose();
  } else {
    response = net::error_response(permitted.error());
  }
  std::ignore = co_await exchange.respond(std::move(response));
}

// The cluster says whose token it is, and whether they may get /metrics.
Task<Result<>> OperatorPorts::authorise(std::string credentials) {
  const auto [scheme, token] = cut(credentials, ' ');
  if (!equal_ignoring_case(scheme, "Bearer") || token.empty()) {
    co_return fail(Code::kUnauthenticated, "a bearer token of the cluster is required");
  }
  const Kind& tokens = kinds::at("authentication.k8s.io", "tokenreviews");
  Object review = tokens.make({});
  place(review.json(), {"spec", "token"}) = token;
  CO_TRY_ASSIGN(const ObjectPtr who, co_await store_.create(tokens, std::move(review)));
  if (!who->status()["authenticated"].flag()) {
    co_return fail(Code::kUnauthenticated, "the cluster does not accept this token");
  }
  const JsonView user = who->status()["user"];
  const Kind& rights = kinds::at("authorization.k8s.io", "subjectaccessreviews");
  review = rights.make({});
  Json& spec = place(review.json(), {"spec"});
  for (const std::string_view field : {"uid", "groups", "extra"})
    place(spec, {field}) = user[field].json();
  place(spec, {"user"}) = user["username"].json();
  place(spec, {"nonResourceAttributes"}) = JsonObject{{"verb", "get"}, {"path", "/metrics"}};
  CO_TRY_ASSIGN(const ObjectPtr verdict, co_await store_.create(rights, std::move(review)));
  if (verdict->status()["allowed"].flag()) co_return Result<>();
  co_return fail(Code::kForbidden, "{} may not get /metrics", quote(user["username"].text()));
}

}  // namespace sandbar::cli

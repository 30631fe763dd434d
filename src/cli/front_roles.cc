#include <array>

#include "base/log.h"
#include "cli/cluster.h"
#include "cli/front.h"
#include "cli/process.h"
#include "net/tls.h"

namespace sandbar::cli {
namespace {

struct RoleOptions {
  ClusterOptions cluster;
  FrontOptions front{.serves_objects = false, .replicated = true};
  std::string host;  // Empty for every address.
  std::string port;
  std::string tls_port;
  std::string certificate_file;
  std::string key_file;
  std::string router_address;
  Duration shutdown_delay = 5s;
  Duration drain_time = 20s;
};

struct OpenPort {
  Fd listener;
  bool secure = false;
  bool for_router = false;
};

Result<std::vector<OpenPort>> open_ports(const RoleOptions& options) {
  const bool secure = !options.certificate_file.empty();
  if (secure == options.key_file.empty() || (!secure && !options.tls_port.empty())) {
    return fail(Code::kInvalid, "TLS needs both --tls-cert-file and --tls-key-file");
  }
  const bool v6 = options.host.find(':') != std::string::npos;
  const std::string host = v6 ? "[" + options.host + "]" : options.host;
  std::vector<OpenPort> ports;
  TRY_ASSIGN(Fd main, listen_on(host + ":" + options.port, "--port"));
  ports.push_back({std::move(main), secure && options.tls_port.empty()});
  if (!options.tls_port.empty()) {
    TRY_ASSIGN(Fd beside, listen_on(host + ":" + options.tls_port, "--tls-port"));
    ports.push_back({std::move(beside), true});
  }
  if (!options.router_address.empty()) {
    if (!options.cluster.dialects.agentsandbox) {
      return fail(Code::kInvalid, "--router-listen needs the dialect agentsandbox");
    }
    TRY_ASSIGN(Fd router, listen_on(options.router_address, "--router-listen"));
    ports.push_back({std::move(router), false, true});
  }
  return ports;
}

Task<> drain_server(net::HttpServer& server, Duration limit, Signal& ended) {
  const size_t cut_off = co_await server.drain(limit);
  if (cut_off > 0) log::warn("{} requests outlasted --drain-timeout and were cut off", cut_off);
  ended.notify();
}

Task<Result<>> serve_front(const RoleOptions& options, std::vector<OpenPort>& ports,
                           Cluster& cluster) {
  net::Loop& loop = cluster.loop();
  net::TlsServer tls;
  if (!options.certificate_file.empty()) {
    CO_TRY(tls.follow_files(loop, options.certificate_file, options.key_file));
  }
  Caches caches(loop, cluster.front_store());
  FrontOptions chosen = options.front;
  chosen.blobs = cluster.blobs();
  Front front(cluster.context(caches), chosen);
  std::vector<std::unique_ptr<net::HttpServer>> servers;
  for (OpenPort& port : ports) {
    CO_TRY_ASSIGN(const net::Address address, net::local_address(port.listener.get()));
    net::Handler serve = std::bind_front(&Front::serve_on, &front, port.secure);
    if (port.for_router) serve = std::bind_front(&Front::serve_router, &front);
    CO_TRY_ASSIGN(servers.emplace_back(),
                  net::HttpServer::start(loop, std::move(port.listener), std::move(serve),
                                         front.server_limits(),
                                         port.secure ? tls.wrapper() : net::StreamWrapper()));
    log::info("serving {} on {}", port.secure ? "HTTPS" : "HTTP", address.to_string());
  }
  co_await caches.wait_synced();
  front.start();
  cluster.set_ready(true);

  co_await cluster.stop_requested();
  cluster.set_ready(false);
  // New connections keep coming until every node has heard that this replica is going.
  co_await sleep_for(loop, options.shutdown_delay);
  Signal ended(loop);
  TaskGroup drains;
  for (const auto& server : servers) drains.spawn(drain_server(*server, options.drain_time, ended));
  while (drains.size() > 0) co_await ended.wait();
  co_return Result<>();
}

Result<> run_front(RoleOptions& options) {
  options.front.dialects = options.cluster.dialects.names();
  options.front.api.volumes.use_agent_image(options.cluster.agent_image);
  TRY_ASSIGN(std::vector<OpenPort> ports, open_ports(options));
  raise_descriptor_limit();
  return run_role(options.cluster,
                  std::bind_front(serve_front, std::cref(options), std::ref(ports)));
}

// OpenKruise's flags for what does not exist here. Each is refused unless it asks for nothing.
struct AbsentFeature {
  std::string_view flags;
  std::string_view reason;
  std::string_view harmless;
  Flag::Takes takes = Flag::Takes::kValue;
};
constexpr std::array<AbsentFeature, 15> kAbsentFeatures{{
    {"peer-selector memberlist-bind-port", "replicas need no contact with each other"},
    {"ext-proc-max-concurrency", "there is no Envoy; see --max-requests", "0"},
    {"sandbox-label-selector", "every Sandbox is served, or those of --sandbox-namespace"},
    {"enable-short-sandbox-id", "new ids are always short", "true", Flag::Takes::kSwitch},
    {"e2b-key-storage", "keys are kept in Secrets", "secret"},
    {"e2b-key-storage-disable-schema-auto-update", "there is no database", "false",
     Flag::Takes::kSwitch},
    {"quota-redis-addr quota-redis-db quota-redis-operation-timeout "
     "quota-redis-breaker-max-failures quota-redis-breaker-open-duration "
     "quota-anti-drift-interval quota-anti-drift-grace",
     "quotas need no Redis, and cannot drift"},
    {"runtime-client-cert-secret", "agents are not reached over TLS"},
    {"traffic-access-token-validity traffic-access-token-min-validity "
     "traffic-access-token-max-validity",
     "this release issues no JWTs"},
    {"feature-gates", "the manager has none"},
    {"tracing-mode", "this release has no tracing", "none"},
    {"tracing-endpoint tracing-sampling-ratio tracing-file", "this release has no tracing"},
    {"tracing-insecure", "this release has no tracing", "false", Flag::Takes::kSwitch},
    {"enable-pprof", "there is no Go profiler", "false", Flag::Takes::kSwitch},
    {"pprof-addr", "there is no Go profiler"},
}};

void add_absent_features(std::vector<Flag>& flags) {
  for (const AbsentFeature& feature : kAbsentFeatures) {
    const auto refuse = [&feature](std::string_view text) -> Result<> {
      if (text == feature.harmless) return {};
      return fail(Code::kInvalid, "not supported: {}", feature.reason);
    };
    for (const std::string_view name : split(feature.flags, ' ')) {
      flags.push_back({fmt::format("--{}", name), "", refuse, feature.takes});
    }
  }
}

// To OpenKruise, 0 means the default.
Flag flag_with_zero_for_default(std::string names, const std::string& help, size_t& value) {
  Flag made = flag(std::move(names), help, value);
  made.set = [set = made.set, &value, usual = value](std::string_view text) -> Result<> {
    TRY(set(text));
    if (value == 0) value = usual;
    return {};
  };
  return made;
}

std::vector<Flag> manager_flags(FrontOptions& front) {
  std::vector<Flag> flags{
      flag("--e2b-admin-key", "The admin's API key", front.api.admin_key),
      flag_with_zero_for_default("--max-claim-workers", "Claims that may be written at once",
                                 front.claims_at_once),
      flag_with_zero_for_default("--max-create-qps",
                                 "Sandboxes a second that may be made for want of a warm one",
                                 front.creates_per_second),
      flag("--object-api", "Serve `sandbar apply`, `get` and `delete` to the admin key",
           front.serves_objects)};
  flags.front().variable = "E2B_ADMIN_KEY";
  for (Flag& one : api_flags(front)) flags.push_back(std::move(one));
  add_absent_features(flags);
  return flags;
}

Command role_command(bool serves_api) {
  auto options = std::make_shared<RoleOptions>();
  options->front.serves_api = serves_api;
  options->cluster.role = serves_api ? "manager" : "gateway";
  options->port = serves_api ? "8080" : "10000";
  std::vector<Flag> flags{
      flag("--port", "The port to serve on; 0 takes a free one", options->port),
      flag("--bind-address", "The address to serve on, if not all", options->host),
      flag("--tls-cert-file", "Serve TLS with this certificate, read again as it changes",
           options->certificate_file),
      flag("--tls-key-file", "Its key", options->key_file),
      flag("--tls-port", "Serve TLS on this port, and leave --port plain", options->tls_port),
      flag("--router-listen", "An address on which to be agent-sandbox's router, such as :8888",
           options->router_address),
      flag("--shutdown-delay", "How long to go on serving after SIGTERM, while unready",
           options->shutdown_delay),
      flag("--drain-timeout", "How long to wait for requests after that", options->drain_time)};
  for (auto more : {serves_api ? manager_flags(options->front) : std::vector<Flag>(),
                    gateway_flags(options->front), cluster_flags(options->cluster)}) {
    for (Flag& one : more) flags.push_back(std::move(one));
  }
  return {options->cluster.role,
          serves_api ? "Serve the E2B API and sandboxes' ports for a Kubernetes cluster"
                     : "Serve sandboxes' ports for a Kubernetes cluster",
          std::move(flags), [options] { return run_front(*options); }};
}

}  // namespace

std::vector<Command> front_commands() { return {role_command(true), role_command(false)}; }

}  // namespace sandbar::cli

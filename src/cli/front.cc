#include "cli/front.h"

#include <sys/resource.h>

#include "base/log.h"
#include "cli/front_parts.h"
#include "gateway/confinement.h"
#include "manager/audit_log.h"
#include "manager/dashboard/dashboard_api.h"
#include "manager/key_api.h"
#include "manager/object_api.h"
#include "manager/openapi.h"

namespace sandbar::cli {

namespace {

// Clients beyond those that the breakers count: idle ones, and those of the API.
constexpr size_t kSpareClients = 1024;

size_t most_descriptors() {
  rlimit descriptors{};
  return ::getrlimit(RLIMIT_NOFILE, &descriptors) == 0 ? descriptors.rlim_cur : SIZE_MAX;
}

// A request for a sandbox takes two descriptors. A breaker that they ran out before would be none.
gateway::Limits within_descriptors(gateway::Limits limits) {
  limits.requests = std::min(limits.requests, most_descriptors() / 5 * 2);
  return limits;
}

// With the connections to sandboxes, they leave a tenth of the descriptors for all other work.
size_t most_clients(const gateway::Limits& limits) {
  return std::min(std::max(net::ServerLimits().connections, limits.requests + kSpareClients),
                  most_descriptors() / 2);
}

Task<> refuse_with(net::Exchange& exchange, int status, std::string_view message) {
  std::ignore =
      co_await exchange.respond(gateway::for_any_origin(net::error_response(status, message)));
}

Task<> refuse_until_synced(net::Exchange& exchange) {
  return refuse_with(exchange, 503, "the server is still reading its state");
}

Task<manager::Reply> report_health(manager::Request& /*request*/) {
  co_return net::json_response(200, JsonObject{{"status", "ok"}});
}

void add_audit_log(const FrontSite& site) {
  auto& audit = site.keep<manager::AuditLog>(site.context.executor, site.options.audit);
  site.gateway.carrier().observe([&audit](const gateway::Arrival& one) {
    audit.note_traffic(one.request, one.sandbox, one.port, one.credential, one.allowed);
  });
  if (site.router == nullptr) return;
  site.router->observe(std::bind_front(&manager::AuditLog::note_request, &audit));
  if (site.options.dialects.contains("kruise")) {
    audit.follow_ends(site.context.caches.of(kinds::sandbox()));
  }
}

}  // namespace

struct Front::Parts {
  Parts(const Context& given_context, FrontOptions given_options)
      : context(given_context),
        options(std::move(given_options)),
        limits(within_descriptors(options.limits)),
        keys(options.api.admin_key, options.api.check_keys),
        router(context.executor, keys,
               options.api.kruise_everywhere ? manager::Manner::kKruise : manager::Manner::kE2b,
               std::min(manager::Router::kMostRequests, most_clients(limits) / 2)),
        gateway(context.executor, context.pods, context.connections, limits) {}
  ~Parts() {
    while (!kept.empty()) kept.pop_back();  // A part may use those made before it.
  }

  Context context;
  FrontOptions options;
  std::vector<std::shared_ptr<void>> kept;
  gateway::Limits limits;
  manager::KeyRing keys;
  manager::Router router;
  gateway::Gateway gateway;
  gateway::Protocol* router_port = nullptr;
  bool started = false;
};

Front::Front(const Context& context, const FrontOptions& options)
    : parts_(std::make_unique<Parts>(context, options)) {
  const FrontSite site{parts_->context, parts_->options,
                       parts_->gateway, options.serves_api ? &parts_->router : nullptr,
                       parts_->kept,    parts_->router_port};
  if (options.dialects.contains("kruise")) add_kruise_front(site);
  if (options.dialects.contains("opensandbox")) add_opensandbox_front(site);
  if (options.dialects.contains("agentsandbox")) add_agentsandbox_front(site);
  if (options.audit) add_audit_log(site);
  if (!options.serves_api) return;
  manager::add_openapi_route(parts_->router, kVersion);
  if (options.serves_dashboard) {
    site.keep<manager::DashboardApi>(context, options.dialects, parts_->router);
  }
  // Unless a dialect has a better one.
  parts_->router.add({"GET", "/health", manager::Access::kOpen, report_health});
  if (options.api.check_keys) {
    parts_->keys.follow_store(context.executor, context.caches.store(),
                              context.settings.system_namespace,
                              options.replicated ? manager::KeyRing::kReplicaTrust : 0s);
    site.keep<manager::KeyApi>(context, parts_->keys, options.replicated, parts_->router);
    if (options.api.admin_key.empty()) {
      log::warn("there is no --e2b-admin-key: only stored keys are accepted");
    }
  } else {
    log::warn("--e2b-enable-auth is false: whoever reaches the API can make and use any sandbox");
  }
  if (options.serves_objects) {
    site.keep<manager::ObjectApi>(context.executor, context.caches.store(), parts_->router);
  }
}

Front::~Front() = default;

manager::Router& Front::router() { return parts_->router; }

bool Front::serves_dashboard() const { return parts_->options.serves_dashboard; }

void Front::start() { parts_->started = true; }

Task<> Front::serve_on(bool secure, net::Exchange& exchange) {
  if (!parts_->started) return refuse_until_synced(exchange);
  if (gateway::Protocol* protocol = parts_->gateway.protocol_of(exchange.request())) {
    if (parts_->options.serves_api && parts_->options.serves_dashboard) {
      return gateway::serve_confined(parts_->gateway, *protocol, exchange);
    }
    return parts_->gateway.serve(*protocol, exchange);
  }
  if (parts_->options.serves_api) return parts_->router.serve(exchange, secure);
  return refuse_with(exchange, 400,
                     "the request names no sandbox, and this gateway does not serve the API");
}

Task<> Front::serve_router(net::Exchange& exchange) {
  if (!parts_->started) return refuse_until_synced(exchange);
  if (parts_->router_port == nullptr) return refuse_with(exchange, 501, "no router is served");
  return parts_->gateway.serve(*parts_->router_port, exchange);
}

net::ServerLimits Front::server_limits() const {
  return {.connections = most_clients(parts_->limits)};
}

}  // namespace sandbar::cli

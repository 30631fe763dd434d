#include "cli/controller.h"

#include <unistd.h>

#include <array>

#include "base/log.h"
#include "base/metrics.h"
#include "cli/commands.h"
#include "cli/process.h"
#include "controllers/kruise/controllers.h"
#include "controllers/webhooks/certificate_keeper.h"
#include "controllers/webhooks/reviews.h"
#include "store/pod_egress.h"

namespace sandbar::cli {
namespace {

constexpr Duration kWebhookDrainTime = 5s;
// The API server goes on calling a pod for a moment after its endpoint is withdrawn.
constexpr Duration kWebhookLingerTime = 2s;

struct DialectEntry {
  std::string_view name;
  std::string_view lease;  // Its upstream controller's, so that the two never act together.
  std::unique_ptr<Dialect> (*make)(const Context&);
};

std::unique_ptr<Dialect> make_kruise(const Context& context) {
  return std::make_unique<kruise::Controllers>(context);
}

constexpr std::array<DialectEntry, 3> kDialectEntries{{
    {"kruise", "f57b9a68.kruise.io", make_kruise},
    {"opensandbox", "2fa1c467.opensandbox.io", opensandbox::make_dialect},
    {"agentsandbox", "a3317529.agent-sandbox.x-k8s.io", agentsandbox::make_dialect},
}};

std::string own_identity(Executor& executor) {
  std::array<char, 256> host{};
  ::gethostname(host.data(), host.size() - 1);
  return fmt::format("{}_{}", host.data(), random_uuid(executor));
}

// Until it is cancelled.
Task<> run_dialect(Cluster& cluster, DialectEntry entry) {
  Caches caches(cluster.loop(), cluster.store());
  const std::unique_ptr<Dialect> dialect = entry.make(cluster.context(caches));
  TaskGroup egress_keeper;
  if (PodEgress* egress = cluster.context(caches).pods.egress(); egress && entry.name == "kruise") {
    egress_keeper.spawn(egress->keep(caches));
  }
  co_await caches.wait_synced();
  if (dialect) dialect->start();
  log::info("running the {} controllers", entry.name);
  const metrics::Gauge active("sandbar_dialect_active", "1 while this process runs its controllers",
                              {{"dialect", std::string(entry.name)}});
  active.set(1);
  const Subscription ended([&active] { active.set(0); });
  Signal never(cluster.loop());
  co_await never.wait();
}

// With no election there is no lease to win, but one that another controller keeps is respected.
Task<> run_unelected(Cluster& cluster, DialectEntry entry, Key lease_key) {
  co_await wait_until_unheld(cluster.loop(), cluster.store(), std::move(lease_key));
  co_await run_dialect(cluster, entry);
}

Task<Result<>> serve_webhooks(Cluster& cluster, const ControllerOptions& options,
                              ClusterControllers& controllers) {
  net::Loop& loop = cluster.loop();
  CO_TRY_ASSIGN(Fd listener, listen_on(fmt::format(":{}", options.webhook_port), "--webhook-port"));
  webhooks::KeeperOptions keeping{
      {options.cluster.settings.system_namespace, options.webhook_service},
      options.certificate_lifetime};
  for (const Kind& kind : kinds::all()) {
    if (!kind.older.empty() && options.cluster.dialects.serves(kind))
      keeping.converted.push_back(&kind);
  }
  net::TlsServer tls;
  const webhooks::CertificateKeeper keeper(loop, cluster.store(), std::move(keeping), tls,
                                           [&cluster] { cluster.set_ready(true); });
  webhooks::Reviews reviews(cluster.store(), options.own_user);
  const net::ServerLimits limits{.connections = 1024};
  CO_TRY_ASSIGN(const auto server,
                net::HttpServer::start(loop, std::move(listener),
                                       std::bind_front(&webhooks::Reviews::serve, &reviews), limits,
                                       tls.wrapper()));
  co_await cluster.stop_requested();
  cluster.set_ready(false);
  co_await controllers.resign();
  co_await sleep_for(loop, kWebhookLingerTime);
  co_await server->drain(kWebhookDrainTime);
  co_return Result<>();
}

Task<Result<>> run_controller(const ControllerOptions& options, Cluster& cluster) {
  ClusterControllers controllers(cluster, options);
  if (!options.webhook_service.empty())
    co_return co_await serve_webhooks(cluster, options, controllers);
  cluster.set_ready(true);
  co_await cluster.stop_requested();
  co_await controllers.resign();
  co_return Result<>();
}

}  // namespace

ClusterControllers::ClusterControllers(Cluster& cluster, const ControllerOptions& options) {
  const std::string identity = own_identity(cluster.loop());
  for (const DialectEntry& entry : kDialectEntries) {
    if (!options.cluster.dialects.has(entry.name)) continue;
    Key lease{options.cluster.settings.system_namespace, std::string(entry.lease)};
    for (const std::string_view scope : {std::string_view(), entry.name}) {
      const auto chosen = options.lease_namespaces.find(scope);
      if (chosen != options.lease_namespaces.end()) lease.ns = chosen->second;
    }
    if (options.leader_elect) {
      elections_.push_back(
          LeaderElection::start(cluster.loop(), cluster.store(), {lease, identity},
                                [&cluster, entry] { return run_dialect(cluster, entry); }));
    } else {
      unelected_.spawn(run_unelected(cluster, entry, lease));
    }
  }
}

Task<> ClusterControllers::resign() {
  unelected_.cancel();
  for (const auto& election : elections_) co_await election->resign();
}

Command controller_command() {
  auto options = std::make_shared<ControllerOptions>();
  options->cluster.role = "controller";
  options->cluster.makes_vault = true;
  options->cluster.metrics_secure = true;
  return {"controller", "Run the controllers and webhooks for a Kubernetes cluster",
          controller_flags(*options), [options] {
            return run_role(options->cluster, std::bind_front(run_controller, std::cref(*options)));
          }};
}

}  // namespace sandbar::cli

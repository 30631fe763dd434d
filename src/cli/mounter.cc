#include "mounter/mounter.h"

#include <unistd.h>

#include "cli/cluster.h"
#include "cli/commands.h"
#include "cli/process.h"
#include "store/volumes.h"

namespace sandbar::cli {
namespace {

struct MounterOptions {
  ClusterOptions cluster{.role = "mounter"};
  std::string kubelet_dir = "/var/lib/kubelet";
};

Task<Result<>> serve_mounts(const MounterOptions& options, Cluster& cluster) {
  Caches caches(cluster.loop(), cluster.store());
  mounter::Mounter mounter(cluster.loop(), cluster.store(), cluster.context(caches).vault,
                           {options.kubelet_dir, options.cluster.settings.system_namespace});
  CO_TRY(mounter.start());
  CO_TRY_ASSIGN(Fd listener, listen_on(fmt::format(":{}", mounter::kPort), "the mounter's port"));
  // Sandboxes can reach the port, and must not be able to hold it for long.
  const net::ServerLimits limits{
      .head_bytes = 4096, .head_time = 2s, .idle_time = 2s, .body_time = 2s, .linger_time = 1s};
  CO_TRY_ASSIGN(
      const auto server,
      net::HttpServer::start(cluster.loop(), std::move(listener),
                             std::bind_front(&mounter::Mounter::serve, &mounter), limits));
  cluster.set_ready(true);
  co_await cluster.stop_requested();
  co_await server->drain(20s);
  co_return Result<>();
}

Result<> run_mounter(const MounterOptions& options) {
  if (::geteuid() != 0) return fail(Code::kForbidden, "the mounter must run as root");
  if (!options.kubelet_dir.starts_with('/')) {
    return fail(Code::kInvalid, "--kubelet-dir: must be an absolute path");
  }
  return run_role(options.cluster, std::bind_front(serve_mounts, std::cref(options)));
}

}  // namespace

Command mounter_command() {
  auto options = std::make_shared<MounterOptions>();
  std::vector<Flag> flags = cluster_flags(options->cluster);
  flags.push_back(flag("--kubelet-dir", "The kubelet's folder", options->kubelet_dir));
  return {"mounter", "Mount volumes into the running sandboxes of one Kubernetes node",
          std::move(flags), [options] { return run_mounter(*options); }};
}

}  // namespace sandbar::cli

#pragma once

#include <functional>
#include <set>
#include <string>
#include <vector>

#include "cli/blob_flags.h"
#include "cli/command.h"
#include "cli/egress_flags.h"
#include "cli/logging.h"
#include "controllers/context.h"
#include "net/loop.h"

// What every role needs on Kubernetes.
namespace sandbar::cli {

// The upstream systems whose kinds are served.
struct Dialects {
  bool kruise = true;
  bool opensandbox = true;
  bool agentsandbox = true;

  [[nodiscard]] std::set<std::string, std::less<>> names() const;
  [[nodiscard]] bool has(std::string_view name) const;
  [[nodiscard]] bool serves(const Kind& kind) const;
};
Flag dialects_flag(Dialects& dialects);

struct ClusterOptions {
  std::string role = "server";  // As the API server and Events name it.
  std::string kubeconfig;
  LogOptions logging;
  std::string sandbox_namespace;  // Empty for all.
  Dialects dialects;
  Settings settings;
  EgressOptions egress;
  BlobOptions blobs;
  double client_qps = 3000;
  size_t client_burst = 6000;
  std::string agent_image;
  std::string agent_pull_policy = "IfNotPresent";
  std::string health_address = ":8081";
  std::string metrics_address = "0";
  bool metrics_secure = false;
  std::string metrics_cert_folder;
  std::string metrics_cert_name = "tls.crt";
  std::string metrics_cert_key = "tls.key";
  // Only one role may make the vault's Secret. The others wait for it.
  bool makes_vault = false;
};
// With those for logging.
std::vector<Flag> cluster_flags(ClusterOptions& options);

// A role's connection to its cluster.
class Cluster {
 public:
  virtual ~Cluster() = default;
  virtual net::Loop& loop() = 0;
  virtual Store& store() = 0;
  // To which a kind with no CRD has no objects. For the API and the gateway, which remove nothing
  // on account of an absence, and must serve the other kinds meanwhile.
  virtual Store& front_store() = 0;
  // Null if none is configured, as in the gateway.
  virtual BlobStore* blobs() = 0;
  // `caches` must outlive whatever is made from the result.
  virtual Context context(Caches& caches) = 0;
  // What /readyz says. False at first.
  virtual void set_ready(bool ready) = 0;
  // Ends at SIGTERM or SIGINT, after which the role winds up and returns. A signal that comes
  // before this is called cancels the role instead.
  virtual Task<> stop_requested() = 0;
};

using Role = std::function<Task<Result<>>(Cluster&)>;

// Serves the health and metrics ports, waits for the API server and the vault, and runs `role`.
Result<> run_role(const ClusterOptions& options, const Role& role);

}  // namespace sandbar::cli

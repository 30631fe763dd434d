#pragma once

#include <memory>

#include "cli/cluster.h"
#include "controllers/dialect.h"
#include "store/lease.h"

namespace sandbar::cli {

struct ControllerOptions {
  ClusterOptions cluster;
  bool leader_elect = false;
  StringMap lease_namespaces;  // By dialect, or under "" for all. Else the system namespace.
  std::string webhook_service;
  size_t webhook_port = 9443;
  Duration certificate_lifetime = std::chrono::days(365);
  std::string own_user;
};
// Ours, and those of the three upstream controllers.
std::vector<Flag> controller_flags(ControllerOptions& options);

// Runs each dialect that is served, with caches and a lease of its own, so that a missing CRD or
// another controller holds up that one alone.
class ClusterControllers {
 public:
  ClusterControllers(Cluster& cluster, const ControllerOptions& options);
  // Hands the leases over.
  Task<> resign();

 private:
  std::vector<std::unique_ptr<LeaderElection>> elections_;
  TaskGroup unelected_;
};

}  // namespace sandbar::cli

#pragma once

#include "base/executor.h"
#include "net/connection_pool.h"
#include "objects/vault.h"
#include "store/cache.h"
#include "store/events.h"
#include "store/pod_host.h"

namespace sandbar {

// What an operator may choose for the controllers.
struct Settings {
  std::string system_namespace = "sandbox-system";
  std::string cluster_domain = "cluster.local";
  // For agent-sandbox: the domains of a claim's pod labels, how long a pool's member may take to be
  // ready, and whether an autoscaler may evict it.
  std::vector<std::string> allowed_label_domains{"sandbox.users.io"};
  Duration warm_pool_grace = 5min;
  bool warm_pool_eviction = true;
  Duration recycle_time = 60s;  // For a used OpenKruise sandbox to have a new pod ready.
  // What a pause that names no level keeps, and how long a sandbox stays frozen before it moves to
  // disk (0 for ever).
  std::string pause_level = "freeze";
  Duration freeze_time = 10min;
  // How many objects of a kind may be reconciled at once, by its plural.group.
  std::map<std::string, size_t, std::less<>> workers;

  [[nodiscard]] size_t workers_for(const Kind& kind, size_t fallback) const {
    const auto chosen = workers.find(kind.resource());
    return chosen == workers.end() ? fallback : chosen->second;
  }
};

// All of the world that controllers and the manager may touch. A test passes its own.
struct Context {
  Executor& executor;
  Caches& caches;
  PodHost& pods;
  net::ConnectionPool& connections;  // To pods, by uid. The gateway shares it.
  const Vault& vault;
  Events& events;
  const Settings& settings;
};

// How long work that follows from a claim waits, so that the claimer's first command runs before
// it.
inline constexpr Duration kAfterTheAnswer = 20ms;

}  // namespace sandbar

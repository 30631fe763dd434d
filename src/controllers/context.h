#pragma once

#include "base/executor.h"
#include "net/connection_pool.h"
#include "objects/vault.h"
#include "store/cache.h"
#include "store/pod_host.h"

namespace sandbar {

// All of the world that controllers and the manager may touch. A test passes its own.
struct Context {
  Executor& executor;
  Caches& caches;
  PodHost& pods;
  net::ConnectionPool& connections;  // To pods, by uid. The gateway shares it.
  const Vault& vault;
};

// How long work that follows from a claim waits, so that the claimer's first command runs before
// it.
inline constexpr Duration kAfterTheAnswer = 20ms;

}  // namespace sandbar

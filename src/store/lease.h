#pragma once

#include <functional>
#include <memory>
#include <string>

#include "store/store.h"

namespace sandbar {

struct LeaseOptions {
  Key key;
  std::string identity;  // No other process's, now or later: a host name and a random part.
  // Each is shorter than the one before.
  Duration duration = 15s;        // How long others wait after the last renewal that they saw.
  Duration renew_deadline = 10s;  // How long the leader works on without a renewal.
  Duration retry_period = 2s;     // Between renewals.
};

// Leader election on a Lease, alongside client-go's. It trusts no other machine's clock. A follower
// watches, and writes nothing. It needs get, list, watch, create and update on leases.
class LeaderElection {
 public:
  // Each time the lease is won, `lead()` runs until the lease is lost, and is then destroyed before
  // anyone else may take it; this goes back to following. So `lead` should own the controllers, and
  // wait for ever. If it ends by itself, the lease is released and contested again later.
  static std::unique_ptr<LeaderElection> start(Executor& executor, Store& store,
                                               LeaseOptions options, std::function<Task<>()> lead);
  // Ends the work, and leaves the lease to expire.
  virtual ~LeaderElection() = default;

  [[nodiscard]] virtual bool leading() const = 0;
  // For shutdown: ends the work and the campaign, then releases the lease so that the next takes
  // over at once. Takes at most `retry_period`.
  virtual Task<> resign() = 0;
};

// For a process that takes no lease: ends once the store shows that nobody keeps this one alive, or
// forbids reading it.
Task<> wait_until_unheld(Executor& executor, Store& store, Key lease);

}  // namespace sandbar

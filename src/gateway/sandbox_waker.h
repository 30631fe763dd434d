#pragma once

#include <map>
#include <vector>

#include "controllers/context.h"
#include "gateway/breaker.h"
#include "gateway/router_request.h"

namespace sandbar::gateway {

// Finds the pod of an agent-sandbox Sandbox, and wakes one that suspends when idle.
//
// Replicas agree through the Sandbox alone. A request goes on only while the Sandbox's last-used
// stamp is younger than a stamp period, and the controller suspends it, at the version read, only
// once the stamp is older than that and the idle limit together.
class SandboxWaker {
 public:
  static constexpr size_t kMostHeld = 4096;
  // How long a request is held for a cache that may be behind, and for a Sandbox that wakes.
  static constexpr Duration kCatchUpTime = 1s;
  static constexpr Duration kWakeTime = 5min;

  struct Visit {
    ObjectPtr sandbox;
    ObjectPtr pod;
    Subscription in_use;  // The Sandbox is not idle while this lasts.
  };

  explicit SandboxWaker(const Context& context);

  // Fails with kNotFound if there is no such pod to be had, kTimeout if it does not wake in time,
  // and kExhausted if too many requests are held.
  Task<Result<Visit>> visit(RouterRequest request);

 private:
  struct Visitors {
    explicit Visitors(Executor& executor) : changed(executor) {}
    size_t count = 0;
    bool stamping = false;
    Signal changed;
    TaskGroup keeper;
  };

  [[nodiscard]] Result<ObjectPtr> sandbox_for(const RouterRequest& request) const;
  [[nodiscard]] Result<ObjectPtr> pod_of(const Object& sandbox) const;
  void notify(const Key& key);
  Task<Result<>> stamp(Key key, bool wake);
  Task<> keep_stamped(Key key);

  Executor& executor_;
  Cache& sandboxes_;
  Cache& pods_;
  Breaker held_;
  std::map<Key, Visitors> visitors_;
  std::vector<Subscription> listening_;
};

}  // namespace sandbar::gateway

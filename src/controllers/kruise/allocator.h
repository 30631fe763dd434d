#pragma once

#include <limits>
#include <map>
#include <optional>
#include <string>

#include "base/metrics.h"
#include "controllers/agent_init.h"
#include "controllers/kruise/order.h"
#include "controllers/kruise/picker.h"
#include "controllers/kruise/quotas.h"
#include "controllers/throttle.h"

namespace sandbar::kruise {

// A claim past either waits its turn.
struct ClaimLimits {
  size_t writes_at_once = std::numeric_limits<size_t>::max();
  size_t creates_per_second = 0;  // Of sandboxes that no pool had. 0 for no limit.
};

// Gives sandboxes their owners, for SandboxClaims and the E2B API alike. Any number of processes
// may each have one.
class Allocator {
 public:
  Allocator(const Context& context, AgentInit& agents, ClaimLimits limits = {});

  // A sandbox that is ready for use. One from the pool costs one conditional write. Fails with
  // kExhausted if there is none and none may be made, and with kAlreadyExists if it comes upon a
  // sandbox that another process claimed with the order's repeat key, which is then in the cache.
  Task<Result<ObjectPtr>> claim(Order order);
  // The second half of claim(), for a sandbox whose claimer was interrupted. A sandbox that fails
  // to become ready is removed, or kept aside if the order says so.
  Task<Result<ObjectPtr>> finish(ObjectPtr sandbox, const Order& order);
  // The same, for one that may have been delivered: if it has started, it is never given up.
  Task<Result<ObjectPtr>> resume(ObjectPtr sandbox, const Order& order);

 private:
  Task<Result<ObjectPtr>> claim_from_pool(const Order& order, const Json& blueprint);
  // Null if there is no member left.
  Task<Result<ObjectPtr>> win_member(const Order& order, const Json& blueprint,
                                     const std::string& revision);
  Task<Result<>> await_restock();
  Task<Result<ObjectPtr>> create(const Order& order, Json blueprint);
  Task<Result<ObjectPtr>> write_new(Object sandbox);
  Task<Result<>> check_for_repeat(Key key, const Order& order);
  Task<Result<ObjectPtr>> prepare(ObjectPtr sandbox, bool changed_in_place);
  Task<Result<>> init_if_warm(ObjectPtr sandbox);
  Task<Result<ObjectPtr>> settle(ObjectPtr sandbox, const Order& order);
  Task<> give_up(ObjectPtr sandbox, const Order& order);

  Context context_;
  AgentInit& agents_;
  Cache& sandboxes_;
  Cache& templates_;
  Picker picker_;
  Quotas quotas_;
  Gate writes_;
  std::optional<Ration> creates_;
  metrics::Counter warm_;
  metrics::Counter cold_;
  metrics::Counter lost_races_;
  metrics::Counter given_up_;
  std::multimap<Key, Signal*> waiting_;
  Subscription listening_;
};

}  // namespace sandbar::kruise

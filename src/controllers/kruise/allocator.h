#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>

#include "controllers/agent_init.h"
#include "controllers/kruise/stock.h"

namespace sandbar::kruise {

// What an owner asks of one sandbox.
struct Order {
  ObjectPtr source;  // A SandboxSet, or a SandboxTemplate.
  std::string owner;
  StringMap labels;
  StringMap annotations;
  StringMap pod_labels;
  StringMap pod_annotations;
  StringMap env;
  StringMap limits;  // For the first container. A sandbox with limits of its own is made anew.
  std::optional<Time> shutdown_time;
  std::optional<Duration> lifetime;  // Instead of that, counted from when it is ready.
  bool create_on_no_stock = true;
  bool keep_failed = false;
  Time ready_by;
};

// Gives sandboxes their owners, for SandboxClaims and the E2B API alike.
class Allocator {
 public:
  Allocator(const Context& context, Stock& stock, AgentInit& agents);

  // A sandbox that is ready for use. One from the pool costs one conditional write. Fails with
  // kExhausted if there is none and none may be made.
  Task<Result<ObjectPtr>> claim(Order order);
  // The second half of claim(), for a sandbox whose claimer was interrupted. A sandbox that fails
  // to become ready is removed, or kept aside if the order says so.
  Task<Result<ObjectPtr>> finish(ObjectPtr sandbox, const Order& order);

 private:
  Result<> sign_over(Object& sandbox, const Order& order);
  Task<Result<ObjectPtr>> claim_from_pool(const Order& order, std::string revision);
  Task<Result<ObjectPtr>> prepare(ObjectPtr sandbox);
  Task<Result<ObjectPtr>> start_lifetime(ObjectPtr sandbox, Duration lifetime);
  Task<> give_up(ObjectPtr sandbox, bool keep);

  Context context_;
  Stock& stock_;
  AgentInit& agents_;
  Cache& sandboxes_;
  Cache& templates_;
  std::multimap<Key, Signal*> waiting_;
  Subscription listening_;
};

}  // namespace sandbar::kruise

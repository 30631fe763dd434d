#pragma once

#include "controllers/kruise/order.h"

namespace sandbar::kruise {

// Refuses rules that would not hold for a pod of `blueprint`, here. `sandbox` has the rules.
Result<> check_egress(PodHost& host, JsonView blueprint, const Object& sandbox);
Result<> check_egress(PodHost& host, JsonView blueprint, const Order& order);

// Ends when the sandbox's rules are in force, and at once if it has none.
Task<Result<>> await_egress(const Context& context, ObjectPtr sandbox);
// Whether it came from that, and so is no fault of the sandbox.
bool is_egress_failure(const Error& error);

}  // namespace sandbar::kruise

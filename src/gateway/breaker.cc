#include "gateway/breaker.h"

namespace sandbar::gateway {

Breaker::Breaker(const std::string& name, size_t limit)
    : shares_(limit, name, [this] { use_.set(static_cast<double>(shares_.used())); }),
      use_("sandbar_gateway_in_use", "What each circuit breaker counts now", {{"breaker", name}}),
      refusals_("sandbar_gateway_refusals_total", "Requests that a circuit breaker refused",
                {{"breaker", name}}) {}

Result<Subscription> Breaker::enter(const std::string& peer) {
  Result<Subscription> share = shares_.enter(peer);
  if (share) return share;
  refusals_.add();
  const bool full = shares_.used() == shares_.limit();
  return fail(Code::kExhausted, "{} of {} {}",
              full ? "The gateway is at its limit" : "The sandbox has used its share",
              shares_.limit(), shares_.what());
}

}  // namespace sandbar::gateway

#include "gateway/breaker.h"

namespace sandbar::gateway {

Breaker::Breaker(std::string name, size_t limit)
    : name_(std::move(name)),
      limit_(limit),
      use_("sandbar_gateway_in_use", "What each circuit breaker counts now", {{"breaker", name_}}),
      refusals_("sandbar_gateway_refusals_total", "Requests that a circuit breaker refused",
                {{"breaker", name_}}) {}

Result<Subscription> Breaker::enter() {
  if (used_ >= limit_) return refuse("The gateway is at its limit");
  use_.set(static_cast<double>(++used_));
  return Subscription([this] { use_.set(static_cast<double>(--used_)); });
}

Result<Subscription> Breaker::enter(const std::string& peer) {
  if (used_ >= limit_) return refuse("The gateway is at its limit");
  const auto own = by_peer_.try_emplace(peer, 0).first;
  if (own->second >= limit_ - used_) return refuse("The sandbox has used its share");
  ++own->second;
  use_.set(static_cast<double>(++used_));
  return Subscription([this, own] {
    use_.set(static_cast<double>(--used_));
    if (--own->second == 0) by_peer_.erase(own);
  });
}

Error Breaker::refuse(std::string_view whose) const {
  refusals_.add();
  return fail(Code::kExhausted, "{} of {} {}", whose, limit_, name_);
}

}  // namespace sandbar::gateway

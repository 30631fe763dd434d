#include "gateway/signer_search.h"

#include <algorithm>

#include "net/envd_signature.h"

namespace sandbar::gateway {

Result<RoutePtr> SignerSearch::find(const net::RequestHead& request, Time now) {
  TRY_ASSIGN(const net::SignedUrl url, net::SignedUrl::of(request, now));
  const auto signed_it = [&url](const Route& route) { return url.signed_with(route.access_token); };
  for (const std::string& id : recent_ids_) {
    if (RoutePtr route = routes_.find(id); route && signed_it(*route)) return route;
  }

  // The clock may step either way.
  debt_ -= std::clamp(now - std::exchange(last_search_, now), Duration(0), debt_);
  if (debt_ >= kMissesInABurst * kTimePerMiss) {
    return fail(Code::kExhausted,
                "too many URLs with invalid signatures; try again, or name the sandbox");
  }
  RoutePtr route = routes_.find_if(signed_it);
  if (!route) {
    // A long URL costs as much to hash as several short ones.
    constexpr size_t kBytesPerMiss = 512;
    debt_ += kTimePerMiss * static_cast<int64_t>(1 + url.size() / kBytesPerMiss);
    return net::invalid_signature();
  }
  recent_ids_.push_front(route->sandbox_id);
  if (recent_ids_.size() > kRemembered) recent_ids_.pop_back();
  return route;
}

}  // namespace sandbar::gateway

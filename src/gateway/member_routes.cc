#include "gateway/member_routes.h"

#include "controllers/opensandbox/member_pod.h"

namespace sandbar::gateway {

MemberRoutes::MemberRoutes(opensandbox::Members& members, const Vault& vault)
    : members_(members), vault_(vault) {
  listening_ = members.batches().listen([this](const ObjectPtr& before, const ObjectPtr& after) {
    if (!after) made_.erase(std::string(before->uid()));
  });
}

RoutePtr MemberRoutes::route_of(const opensandbox::Member& member) const {
  if (!member.reachable()) return nullptr;
  Made& made = made_[std::string(member.batch->uid())][member.index];
  if (made.from.lock() != member.pod) {
    made = {member.pod, std::make_shared<Route>(
                            Route{member.id(), opensandbox::address_of(*member.pod, vault_),
                                  member.access_token(vault_), member.traffic_token(vault_)})};
  }
  return made.route;
}

RoutePtr MemberRoutes::find(std::string_view id) const {
  const auto member = members_.find(id);
  return member ? route_of(*member) : nullptr;
}

RoutePtr MemberRoutes::find_if(const std::function<bool(const Route&)>& test) const {
  for (const auto& [key, batch] : members_.batches().all()) {
    for (size_t index = 0; index < members_.count(batch); ++index) {
      if (RoutePtr route = route_of(members_.at(batch, index)); route && test(*route)) return route;
    }
  }
  return nullptr;
}

// Another replica may have answered the connect.
Task<Result<RoutePtr>> MemberRoutes::seek(std::string id) {
  const auto reachable = [](const opensandbox::Member& member) { return member.reachable(); };
  const auto member = co_await members_.seek(std::move(id), reachable);
  co_return member ? route_of(*member) : nullptr;
}

}  // namespace sandbar::gateway

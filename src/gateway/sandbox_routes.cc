#include "gateway/sandbox_routes.h"

#include "objects/kruise.h"

namespace sandbar::gateway {

SandboxRoutes::SandboxRoutes(Cache& sandboxes, const Vault& vault)
    : vault_(vault),
      ids_(sandboxes),
      listening_(sandboxes.listen(std::bind_front(&SandboxRoutes::sandbox_changed, this))) {}

RoutePtr SandboxRoutes::find(std::string_view id) const {
  const ObjectPtr sandbox = ids_.find(id);
  const auto found = sandbox ? by_uid_.find(sandbox->uid()) : by_uid_.end();
  return found == by_uid_.end() ? nullptr : found->second;
}

RoutePtr SandboxRoutes::find_if(const std::function<bool(const Route&)>& test) const {
  for (const auto& [uid, route] : by_uid_) {
    if (test(*route)) return route;
  }
  return nullptr;
}

void SandboxRoutes::sandbox_changed(const ObjectPtr& before, const ObjectPtr& after) {
  if (before) by_uid_.erase(std::string(before->uid()));
  // Its deadline needs no check here: the controller removes it then.
  if (!after || kruise::state_of(*after, Time::min()) != kruise::State::kRunning) return;
  by_uid_.emplace(after->uid(), std::make_shared<Route>(Route{
                                    kruise::id_of(*after), pod_address_of(*after, vault_),
                                    vault_.access_token(*after), vault_.traffic_token(*after)}));
}

}  // namespace sandbar::gateway

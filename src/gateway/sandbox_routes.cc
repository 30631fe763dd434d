#include "gateway/sandbox_routes.h"

#include "objects/kruise.h"
#include "objects/kruise_changes.h"

namespace sandbar::gateway {

SandboxRoutes::SandboxRoutes(const Context& context, kruise::Directory& directory)
    : vault_(context.vault),
      directory_(directory),
      listening_(context.caches.of(kinds::sandbox())
                     .listen(std::bind_front(&SandboxRoutes::sandbox_changed, this))) {}

RoutePtr SandboxRoutes::find(std::string_view id) const {
  const ObjectPtr sandbox = directory_.find(id);
  const auto found = sandbox ? by_uid_.find(sandbox->uid()) : by_uid_.end();
  return found == by_uid_.end() ? nullptr : found->second;
}

RoutePtr SandboxRoutes::find_if(const std::function<bool(const Route&)>& test) const {
  for (const auto& [uid, route] : by_uid_) {
    if (test(*route)) return route;
  }
  return nullptr;
}

Task<Result<RoutePtr>> SandboxRoutes::seek(std::string id) {
  CO_TRY(co_await directory_.seek(id));
  co_return find(id);
}

void SandboxRoutes::sandbox_changed(const ObjectPtr& before, const ObjectPtr& after) {
  if (before) by_uid_.erase(std::string(before->uid()));
  // Its deadline needs no check here: the controller removes it then.
  if (!after || kruise::state_of(*after, Time::min()) != kruise::State::kRunning) return;
  by_uid_.emplace(after->uid(), std::make_shared<Route>(
                                    Route{kruise::id_of(*after), pod_address_of(*after, vault_),
                                          vault_.access_token(*after), vault_.traffic_token(*after),
                                          after->annotation(kruise::kJwtAnnotation) == "true",
                                          kruise::is_being_upgraded(*after), Ingress::of(*after)}));
}

}  // namespace sandbar::gateway

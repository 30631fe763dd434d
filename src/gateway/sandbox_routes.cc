#include "gateway/sandbox_routes.h"

#include "objects/kruise.h"
#include "objects/kruise_changes.h"

namespace sandbar::gateway {

SandboxRoutes::SandboxRoutes(const Context& context, kruise::Directory& directory)
    : executor_(context.executor),
      vault_(context.vault),
      directory_(directory),
      pauses_(context),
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

Task<Result<RoutePtr>> SandboxRoutes::wake(std::string id) {
  const auto stays_paused = [](const Object& sandbox) {
    return sandbox.spec()["paused"].flag() && !kruise::wakes_on_traffic(sandbox);
  };
  ObjectPtr sandbox = directory_.find(id);
  // A manager may just have woken it.
  if (sandbox && stays_paused(*sandbox) && second_looks_.book(executor_.now())) {
    CO_TRY_ASSIGN(sandbox, co_await directory_.current(id));
  }
  if (!sandbox || stays_paused(*sandbox)) co_return RoutePtr();
  CO_TRY_ASSIGN(const Subscription held, held_.enter(std::string(sandbox->uid())));
  const Result<Duration> own = parse_duration(sandbox->annotation(kruise::kAutoResumeAnnotation));
  const kruise::ResumeOrder order{
      .lifetime = std::clamp(own ? *own : Duration(), kShortestWake, kruise::kLongestRetention),
      .by_traffic = true};
  const Result<ObjectPtr> awake = co_await pauses_.resume(sandbox, order);
  if (!awake && !awake.failed_with(Code::kNotFound)) co_return awake.error();
  const RoutePtr route = awake ? find(id) : nullptr;
  co_return route && !route->paused ? route : nullptr;
}

void SandboxRoutes::sandbox_changed(const ObjectPtr& before, const ObjectPtr& after) {
  if (before) by_uid_.erase(std::string(before->uid()));
  // Its deadline needs no check here: the controller removes it then.
  if (!after || !kruise::is_alive(*after, Time::min())) return;
  Route route{kruise::id_of(*after),
              pod_address_of(*after, vault_),
              vault_.access_token(*after),
              vault_.traffic_token(*after),
              after->annotation(kruise::kJwtAnnotation) == "true",
              kruise::is_being_upgraded(*after),
              Ingress::of(*after)};
  route.paused = kruise::is_paused(*after);
  by_uid_.emplace(after->uid(), std::make_shared<Route>(std::move(route)));
}

}  // namespace sandbar::gateway

#include "gateway/routes.h"

namespace sandbar::gateway {

Task<Result<RoutePtr>> Routes::seek(std::string id) { co_return find(id); }

Task<bool> Routes::catch_up() { co_return false; }

Task<Result<RoutePtr>> Routes::wake(std::string /*id*/) { co_return RoutePtr(); }

RoutePtr AllRoutes::find(std::string_view id) const {
  for (const auto& source : sources_) {
    if (RoutePtr route = source->find(id)) return route;
  }
  return nullptr;
}

RoutePtr AllRoutes::find_if(const std::function<bool(const Route&)>& test) const {
  for (const auto& source : sources_) {
    if (RoutePtr route = source->find_if(test)) return route;
  }
  return nullptr;
}

Task<Result<RoutePtr>> AllRoutes::seek(std::string id) {
  for (const auto& source : sources_) {
    Result<RoutePtr> route = co_await source->seek(id);
    if (!route || *route) co_return route;
  }
  co_return RoutePtr();
}

Task<Result<RoutePtr>> AllRoutes::wake(std::string id) {
  for (const auto& source : sources_) {
    if (source->find(id)) co_return co_await source->wake(std::move(id));
  }
  co_return RoutePtr();
}

Task<bool> AllRoutes::catch_up() {
  bool news = false;
  for (const auto& source : sources_) {
    if (co_await source->catch_up()) news = true;
  }
  co_return news;
}

}  // namespace sandbar::gateway

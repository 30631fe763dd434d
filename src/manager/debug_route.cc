#include "manager/debug_route.h"

#include "manager/own_sandboxes.h"
#include "objects/kruise.h"

namespace sandbar::manager {
namespace {

Task<Reply> show_routes(Executor* executor, kruise::Directory* directory, Request& request) {
  const std::string ns = request.principal.admin ? "" : request.principal.team;
  const std::vector<ObjectPtr> sandboxes = co_await directory->list(ns);
  JsonArray routes;
  for (const ObjectPtr& sandbox : sandboxes) {
    if (!is_askers(*sandbox, request) ||
        kruise::state_of(*sandbox, executor->now()) != kruise::State::kRunning) {
      continue;
    }
    routes.emplace_back(JsonObject{{"id", kruise::id_of(*sandbox)},
                                   {"uid", sandbox->uid()},
                                   {"ip", sandbox->status()["podInfo"]["podIP"].text()},
                                   {"owner", sandbox->annotation(kruise::kOwnerAnnotation)},
                                   {"state", "running"}});
  }
  // Replicas know nothing of each other.
  co_return net::json_response(
      200,
      JsonObject{{"Routes", std::move(routes)}, {"Peers", JsonArray()}, {"Pools", JsonObject()}});
}

}  // namespace

void add_debug_route(const Context& context, kruise::Directory& directory, Router& router) {
  router.add(
      {"GET", "/debug", Access::kKey, std::bind_front(show_routes, &context.executor, &directory)});
}

}  // namespace sandbar::manager

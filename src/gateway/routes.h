#pragma once

#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "objects/ingress.h"
#include "store/pod_host.h"

namespace sandbar::gateway {

struct Route {
  std::string sandbox_id;
  PodAddress pod;
  std::string access_token;   // For the agent's port. Empty if none was issued.
  std::string traffic_token;  // For every other port. Empty if they are public.
  bool wants_jwt = false;     // An OpenKruise guard. Nothing can pass it here.
  bool upgrading = false;
  Result<Ingress> ingress;  // An error if its annotations were edited into nonsense.
  bool paused = false;
};

using RoutePtr = std::shared_ptr<const Route>;

// The sandboxes that take traffic: those that are claimed, and running or paused.
class Routes {
 public:
  virtual ~Routes() = default;

  // By E2B id, or by "<namespace>--<name>". Null if there is none.
  [[nodiscard]] virtual RoutePtr find(std::string_view id) const = 0;
  // The first for which `test` holds, or null.
  [[nodiscard]] virtual RoutePtr find_if(const std::function<bool(const Route&)>& test) const = 0;

  // For a source that may be behind the store. After find() has failed, looks harder; an error
  // means that it cannot tell. Anyone can cause either call, so their cost must be rationed.
  virtual Task<Result<RoutePtr>> seek(std::string id);
  // After find_if() has failed. Whether there are new routes to try.
  virtual Task<bool> catch_up();
  // For a route that is paused, once the request's tokens have passed. Gives the route that it has
  // when awake, or null if traffic does not wake it.
  virtual Task<Result<RoutePtr>> wake(std::string id);
};

// Several sources, in the order added.
class AllRoutes final : public Routes {
 public:
  void add(std::unique_ptr<Routes> source) { sources_.push_back(std::move(source)); }

  [[nodiscard]] RoutePtr find(std::string_view id) const override;
  [[nodiscard]] RoutePtr find_if(const std::function<bool(const Route&)>& test) const override;
  Task<Result<RoutePtr>> seek(std::string id) override;
  Task<bool> catch_up() override;
  Task<Result<RoutePtr>> wake(std::string id) override;

 private:
  std::vector<std::unique_ptr<Routes>> sources_;
};

}  // namespace sandbar::gateway

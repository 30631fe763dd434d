#pragma once

#include <functional>
#include <memory>
#include <string>
#include <string_view>

#include "store/pod_host.h"

namespace sandbar::gateway {

struct Route {
  std::string sandbox_id;
  PodAddress pod;
  std::string access_token;   // For the agent's port. Empty if none was issued.
  std::string traffic_token;  // For every other port. Empty if they are public.
};

using RoutePtr = std::shared_ptr<const Route>;

// The sandboxes that take traffic: those that are claimed and running.
class Routes {
 public:
  virtual ~Routes() = default;

  // By E2B id, or by "<namespace>--<name>". Null if there is none.
  [[nodiscard]] virtual RoutePtr find(std::string_view id) const = 0;
  // The first for which `test` holds, or null.
  [[nodiscard]] virtual RoutePtr find_if(const std::function<bool(const Route&)>& test) const = 0;
};

}  // namespace sandbar::gateway

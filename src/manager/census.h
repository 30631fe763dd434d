#pragma once

#include <map>
#include <string>
#include <string_view>

#include "base/metrics.h"
#include "controllers/context.h"

namespace sandbar::manager {

// "warm", "starting", "running", "paused" or "ended". A deadline counts once it has been acted on.
std::string_view state_name_of(const Object& sandbox);

// Keeps gauges of how many Sandboxes there are, and of how full their pools are.
class Census {
 public:
  explicit Census(const Context& context);

 private:
  void count_sandbox(const ObjectPtr& sandbox, double sign);
  void count_pool(const ObjectPtr& set, double sign);

  std::map<std::string, metrics::Gauge, std::less<>> sandboxes_;
  metrics::Gauge wanted_{"sandbar_pool_members_wanted", "The sum of all SandboxSets' replicas"};
  metrics::Gauge empty_{"sandbar_pools_empty", "SandboxSets that want members and have none ready"};
  Subscription following_sandboxes_;
  Subscription following_pools_;
};

}  // namespace sandbar::manager

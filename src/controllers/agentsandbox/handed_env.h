#pragma once

#include <cstdint>
#include <map>
#include <string>

#include "controllers/context.h"

namespace sandbar::agentsandbox {

// Gives a pod's agent the variables that a claim added to its Sandbox after the pod was made. They
// are in the Sandbox's template, so a restarted agent gets them again and a later pod has them.
class HandedEnv {
 public:
  explicit HandedEnv(const Context& context);

  // Whether the Sandbox's pod runs an agent in that container.
  [[nodiscard]] bool can_reach(const Object& sandbox, std::string_view container) const;
  // Does nothing if the pod lacks none of them, or its agent is not running or has been told.
  Task<Result<>> ensure(ObjectPtr sandbox);

 private:
  Context context_;
  Cache& pods_;
  std::map<std::string, int64_t, std::less<>> told_;  // By pod uid: after how many restarts.
  Subscription listening_;
};

}  // namespace sandbar::agentsandbox

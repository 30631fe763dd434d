#pragma once

#include <cstdint>
#include <map>
#include <string>

#include "controllers/context.h"

namespace sandbar {

// Hands a claimed sandbox's agent its token and variables. All that it sends comes from the Sandbox
// and the vault, so whoever finds an agent without them can send them again.
class AgentInit {
 public:
  explicit AgentInit(const Context& context);

  // Does nothing if this process has already told the agent that started after `restarts` restarts.
  Task<Result<>> ensure(ObjectPtr sandbox, PodAddress pod, int64_t restarts);

 private:
  Result<Json> request_body(const Object& sandbox) const;

  Context context_;
  Cache& sandboxes_;
  std::map<std::string, std::string, std::less<>>
      told_;  // From a sandbox's uid to its agent's run.
  Subscription listening_;
};

}  // namespace sandbar

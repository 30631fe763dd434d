#pragma once

#include <cstdint>
#include <map>
#include <string>

#include "controllers/context.h"

namespace sandbar {

// Hands a claimed sandbox's agent its token and variables, and then its container its volumes. All
// comes from the Sandbox and the vault, so whoever finds a container without them can do it again.
class AgentInit {
 public:
  explicit AgentInit(const Context& context);

  // Does nothing if this process has already done it for the run that follows `restarts` restarts.
  Task<Result<>> ensure(ObjectPtr sandbox, PodAddress pod, int64_t restarts);

 private:
  struct Done {
    std::string run;
    std::string mounts;  // As the annotation had them.
  };

  void note(const Object& sandbox, Done done);
  Result<Json> request_body(const Object& sandbox) const;

  Context context_;
  Cache& sandboxes_;
  std::map<std::string, Done, std::less<>> told_;  // By a sandbox's uid.
  Subscription listening_;
};

}  // namespace sandbar

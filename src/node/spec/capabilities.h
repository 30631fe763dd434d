#pragma once

#include <cstdint>

#include "base/error.h"
#include "base/json.h"

namespace sandbar::node {

// The capabilities that a container's securityContext asks for, one bit each.
Result<uint64_t> capabilities_of(JsonView security_context);

// Each with CAP_ before it.
std::vector<std::string> capability_names(uint64_t capabilities);

// Whether any is more than a hostile pod may have.
bool needs_privilege(uint64_t capabilities);
// Whether they let the agent run commands as other users.
bool suits_agent(uint64_t capabilities);

}  // namespace sandbar::node

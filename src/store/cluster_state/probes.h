#pragma once

#include <string_view>

#include "base/json.h"

// A frozen server fails its liveness probe, and the kubelet would then kill it.
namespace sandbar {

// Has the container's liveness probe pass while its agent has it frozen, and be what it was
// otherwise. `agent` is the agent's path in the container.
void route_liveness_through_agent(Json& container, std::string_view agent);

// Whether it has no such probe, or one that can be so routed or has been.
bool outlives_freezing(JsonView container);

}  // namespace sandbar

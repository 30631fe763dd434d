#pragma once

#include <string_view>

#include "controllers/context.h"

// What every dialect does for a pod that runs the agent.
namespace sandbar {

// Makes `container` of a new pod run an agent that obeys whoever shows it `secret`. With no
// container, the pod runs none.
void add_agent(const PodHost& host, Object& pod, std::string_view container,
               std::string_view secret);

// Sends the agent `body`, which base/envd.h describes. It may be repeated.
Task<Result<>> init_agent(Context context, PodAddress pod, Json body);

}  // namespace sandbar

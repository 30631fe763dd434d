#pragma once

#include <string_view>

// Our own keys on a Pod.
namespace sandbar::pod {

// Names the container that runs sandbar-agent. The agent is its first process, and runs the
// container's command, if there is one, as a child.
inline constexpr std::string_view kAgentAnnotation = "sandbar.dev/agent";

// The spec.nodeName of every embedded pod.
inline constexpr std::string_view kEmbeddedNode = "local";

}  // namespace sandbar::pod

#pragma once

#include "node/pods/container_runner.h"

// shareProcessNamespace. The namespace's first process is a container of the node's own, with an
// empty root and no rights, which lasts as long as the pod's cgroups.
namespace sandbar::node {

// No container of a pod can be called this.
inline constexpr const char* kPauseContainer = "_pause";

// Starts it unless it runs. The pod's home must have its mounts.
Task<Result<>> ensure_pause(Services& services, const PodState& pod);
// Ends it, and so every process of the pod.
Task<Result<>> end_pause(Services& services, const PodState& pod);

}  // namespace sandbar::node

#pragma once

#include "node/checkpoints/checkpoint.h"
#include "node/pods/container_runner.h"

// How a container comes by files, and memory, that it did not get from its image: those of the
// checkpoint that its pod started from, or its own from before a reboot.
namespace sandbar::node {

// What must be the same in a pod that takes another's memory.
std::string mounts_of(const Object& pod);

// Sets `pod.origin`, if it has one.
Task<Result<>> open_origin(Services& services, PodState& pod);
// Whether its container is yet to be started from the origin's memory.
bool awaits_memory(const PodState& pod);
// For a pod that has ended.
void release_origin(Services& services, PodState& pod);

// The next run of this container gets the root that its last one had.
void keep_root(const PodState& pod, size_t container);
[[nodiscard]] bool keeps_root(const PodState& pod, size_t container);

// What is under the container's next run. Where `image.id` is empty, the image is to be looked up.
SavedRoot root_for(const Services& services, const PodState& pod, size_t container);
// Adds all that is saved to a request that was planned for `root.image`, and notes the root in the
// pod's home.
Result<> add_saved_state(const Services& services, const PodState& pod, size_t container,
                         const SavedRoot& root, RunRequest& request);
// Once that request has started the container.
void note_started(Services& services, PodState& pod, size_t container);

}  // namespace sandbar::node

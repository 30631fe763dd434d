#pragma once

#include <cstdint>
#include <vector>

#include "base/json.h"
#include "node/kernel/cgroup_layout.h"

namespace sandbar::node {

inline constexpr uint64_t kDefaultDiskBytes = uint64_t{10} << 30U;
inline constexpr uint64_t kLeastDiskBytes = uint64_t{4} << 20U;

// The key in a container's resources.limits for its processes and threads.
inline constexpr std::string_view kProcessesResource = "sandbar.dev/pids";

// Init containers first.
std::vector<JsonView> containers_of(JsonView pod_spec);

Result<Limits> limits_of(JsonView container);
// Whether its resizePolicy wants a new run for a change from the resources `held`.
bool resize_needs_restart(JsonView container, JsonView held);

// All that must be known of a pod to make its home.
struct Shape {
  uint64_t disk_bytes = kDefaultDiskBytes;
  bool own_users = true;
  bool own_network = true;
  bool linked = true;  // See HomeRequest.
  bool operator==(const Shape&) const = default;
};

Result<Shape> shape_of(JsonView pod_spec);

}  // namespace sandbar::node

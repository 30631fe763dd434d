#pragma once

#include <string_view>

#include "node/launcher/run_record.h"

namespace sandbar::mounter {

// Whether a process with this /proc/PID/mountinfo sees the root of a container of that pod. The
// process of a virtual machine or of gVisor does not, and a mount made there would be the node's.
bool is_in_pod(std::string_view mountinfo, std::string_view pod_uid);

// The first process of the container with that id, in the node's /proc. Blocks.
Result<node::RunRecord> find_container(std::string_view id, std::string_view pod_uid);

}  // namespace sandbar::mounter

#pragma once

#include <cstdint>

#include "base/async.h"
#include "node/pods/home_folder.h"

namespace sandbar::node {

// A pod's disk is sparse, so it takes writes for which the host's may have no room, and would lose
// them unseen. While the host's disk is well into its reserve this makes pods' disks refuse new
// data, and gives what they have taken room that it had set aside. It never ends.
Task<> guard_disks(Executor& executor, NodeDir dir, uint64_t disk_reserve);

}  // namespace sandbar::node

#pragma once

#include <vector>

#include "base/file.h"
#include "node/kernel/cgroup_layout.h"

namespace sandbar::node {

// Makes at `sys` what an unprivileged container sees as /sys: the host's processors, memory
// settings and modules, the pod's links, and places for its cgroups. All of it is read-only.
//
// It is no sysfs of the pod's own. The kernel visits each of those whenever any link of the machine
// goes, which among thousands of pods takes longer than all else in a pod's life.
Result<> mount_sys_view(const Path& sys, bool own_network, const std::vector<Cgroup>& cgroups);

}  // namespace sandbar::node

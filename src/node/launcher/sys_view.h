#pragma once

#include <vector>

#include "base/file.h"
#include "node/kernel/cgroup_layout.h"

// What an unprivileged container sees as /sys: the host's processors, memory settings and modules,
// the pod's links, and places for its cgroups. All of it is read-only, and pods share it.
//
// No pod has a sysfs of its own. The kernel visits each of those whenever any link of the machine
// goes, which among thousands of pods takes longer than all else in a pod's life.
namespace sandbar::node {

// Gives a mount namespace that holds the view, and leaves the caller in it. The folder `scratch`
// is mounted on in that namespace alone.
Result<Fd> make_sys_view(const Path& scratch, const std::vector<Cgroup>& cgroups);

// Without `own_network`, it shows the host's links.
Result<> mount_sys_view(int view, const Path& target, bool own_network);

}  // namespace sandbar::node

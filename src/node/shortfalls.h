#pragma once

#include <string>
#include <vector>

#include "node/kernel/cgroup_layout.h"

// What a node cannot do for lack of root or of cgroups, in the words of its log, its pods and
// `sandbar doctor`.
namespace sandbar::node {

struct Shortfall {
  std::string topic;
  std::string what;
  std::string remedy;
};

// `cgroups` are those that it may use.
std::vector<Shortfall> shortfalls(const std::vector<Hierarchy>& cgroups);
// For a pod's condition. Empty if this node enforces every limit.
std::string unenforced_limits(const std::vector<Hierarchy>& cgroups);
// How this process could come by the cgroups that it lacks.
std::string cgroup_remedy();

}  // namespace sandbar::node

#include "node/shortfalls.h"

#include "base/text.h"
#include "node/kernel/rootless.h"

namespace sandbar::node {

std::vector<Shortfall> shortfalls(const std::vector<Hierarchy>& cgroups) {
  std::vector<Shortfall> all;
  if (is_rootless()) {
    const std::string remedy = "run it as root";
    all.push_back(
        {"disk limit",
         "without root, a sandbox's disk is not limited, so one can fill the data folder's",
         remedy});
    all.push_back({"features",
                   "without root, sandboxes share one range of user ids, and memory checkpoints, "
                   "runc, gVisor, "
                   "shareProcessNamespace and --allow are refused",
                   remedy});
  }
  if (const auto missing = missing_controllers(cgroups); !missing.empty()) {
    all.push_back(
        {"cgroups",
         fmt::format("with no cgroup of its own for them, these limits are not enforced: {}",
                     join(missing, ", ")),
         cgroup_remedy()});
  }
  if (!can_freeze(cgroups)) {
    all.push_back(
        {"freezer",
         "with no cgroup to freeze, pauses, snapshots, forks and template builds are refused",
         cgroup_remedy()});
  }
  return all;
}

std::string unenforced_limits(const std::vector<Hierarchy>& cgroups) {
  if (!is_rootless()) return {};
  std::vector<std::string> limits = missing_controllers(cgroups);
  limits.emplace_back("ephemeral-storage");
  return "the server runs without root, and does not enforce: " + join(limits, ", ");
}

std::string cgroup_remedy() {
  if (!is_rootless()) return "mount cgroup v2, or the cpu, memory, pids and freezer of v1";
  return "start it with `systemd-run --user --scope -p Delegate=yes`, on cgroup v2";
}

}  // namespace sandbar::node

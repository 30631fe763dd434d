#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/file.h"

// What the node keeps on disk. All of these block.
namespace sandbar::node {

class NodeDir {
 public:
  explicit NodeDir(const Path& data_dir) : top_(data_dir / "node") {}

  [[nodiscard]] const Path& top() const { return top_; }
  [[nodiscard]] Path pods() const { return top_ / "pods"; }
  [[nodiscard]] Path cgroup_ledger() const { return top_ / "cgroups"; }
  [[nodiscard]] Path blank_disk() const { return top_ / "blank.img"; }

 private:
  Path top_;
};

// The place of one pod: a folder with its disk, its logs and its run records.
struct Home {
  Path folder;  // Empty while the pod has none.
  unsigned number = 0;
  std::string pod_uid;  // Empty for a spare.
  Fd mounts;            // See HomeRequest. Lost if no container ran while no server did.
  std::optional<size_t> cgroup_count;  // How many names its cgroups can have, if that is known.
  std::optional<int64_t> cpu_millis_ahead;  // The limit of its first cgroup, until that is used.

  [[nodiscard]] std::string name() const { return folder.filename(); }
  [[nodiscard]] std::string cgroup_name(size_t container) const;
};

Result<> write_owner(const Home& home, uint32_t id_base);

struct FoundHomes {
  std::vector<Home> homes;
  Fd router;  // If any container still runs behind it.
};

FoundHomes find_homes(const NodeDir& dir);

// Without root a container may be in no cgroup. But each then has a pid namespace of its own, which
// ends with its first process.
Result<> end_containers(const Path& folder);
// Ends the home's processes and removes its cgroups, its mounts and its disk. The logs stay.
Result<> vacate_home(const NodeDir& dir, Home& home);
Result<> remove_home(const NodeDir& dir, Home& home);
// The cgroups and pod numbers that no home needs.
void remove_unused(const NodeDir& dir);

}  // namespace sandbar::node

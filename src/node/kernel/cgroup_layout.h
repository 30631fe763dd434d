#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <tuple>
#include <vector>

#include "base/file.h"

// Where cgroups go and what is written to them, on v1, v2 or both. No I/O.
namespace sandbar::node {

struct Hierarchy {
  Path folder;
  bool unified = false;
  std::vector<std::string> controllers;  // Those of cpu, memory, pids and freezer that we use.
  bool operator==(const Hierarchy&) const = default;
};

// A process's own cgroup in each hierarchy that we use, from its /proc files of these names. The
// unified one is used even with no controller, and is counted on for any that v1 does not have.
Result<std::vector<Hierarchy>> own_cgroups(std::string_view mountinfo, std::string_view cgroup);

// Those of cpu, memory and pids that none of these has.
std::vector<std::string> missing_controllers(const std::vector<Hierarchy>& hierarchies);
bool can_freeze(const std::vector<Hierarchy>& hierarchies);

struct Limits {
  int64_t memory_bytes = int64_t{2} << 30U;
  int64_t cpu_millis = 2000;
  int64_t cpu_request_millis = 1000;  // Its weight, when the processors are busy.
  int64_t processes = 1024;
};

struct CgroupWrite {
  std::string file;
  std::string value;
  int harmless_error = 0;
  std::string instead;  // If not empty, it is written after that error.
  auto fields() { return std::tie(file, value, harmless_error, instead); }
};

struct Cgroup {
  std::string folder;
  std::string shown_as;  // Below /sys/fs/cgroup in the container.
  std::vector<CgroupWrite> writes;
  auto fields() { return std::tie(folder, shown_as, writes); }
};

// A cgroup of this name below each parent.
std::vector<Cgroup> plan_cgroups(const std::vector<Hierarchy>& parents, std::string_view name,
                                 const Limits& limits);

// Reads memory.events or memory.oom_control.
int64_t oom_kills_in(std::string_view events);

}  // namespace sandbar::node

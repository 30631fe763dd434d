#pragma once

#include <functional>
#include <string>
#include <vector>

#include "node/kernel/cgroup_layout.h"

// All of these block.
namespace sandbar::node {

// This process's own, in each hierarchy that we use. Without root, only those that it may write to,
// with the controllers that they have: perhaps none.
Result<std::vector<Hierarchy>> usable_cgroups();

// The cgroups that hold a data folder's containers: one in each hierarchy, below the process's own.
// Each is noted in the file `ledger` before it is made, since a later server may start elsewhere.
Result<std::vector<Hierarchy>> make_parent_cgroups(const Path& ledger);
Result<std::vector<Path>> parent_cgroups(const Path& ledger);
// Removes those that hold no container.
void remove_parent_cgroups(const Path& ledger);

Result<> make_cgroup(const Cgroup& cgroup);
// Gives cgroups that are in use new limits. It kills nothing: if they hold more than
// `memory_bytes` that cannot be reclaimed, it fails and changes no limit.
Result<> resize_cgroups(const std::vector<Cgroup>& cgroups, int64_t memory_bytes);

// A descriptor of the one that is v2, for fork_into(); none if none is.
Fd open_unified(const std::vector<std::string>& cgroups);
// Moves the calling thread into those that are v1.
Result<> join_v1(const std::vector<std::string>& cgroups);

// The bytes of memory that no file on a disk backs.
uint64_t unsaved_memory(const std::vector<std::string>& cgroups);
int64_t count_oom_kills(const std::vector<std::string>& cgroups);

// Even if they are frozen. It does not wait, and misses what is forked meanwhile.
void kill_all(const std::vector<std::string>& cgroups);
// Kills all that is in them. That one has gone already is success.
Result<> remove_cgroups(const std::vector<std::string>& cgroups);
// The containers' cgroups, below any that `ledger` notes, whose names are `wanted`.
Result<std::vector<std::string>> find_cgroups(const Path& ledger,
                                              const std::function<bool(std::string_view)>& wanted);

}  // namespace sandbar::node

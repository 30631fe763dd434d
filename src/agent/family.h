#pragma once

#include <sys/resource.h>
#include <sys/types.h>

#include <optional>
#include <set>

#include "base/executor.h"
#include "base/task.h"

namespace sandbar::agent {

// A command and all that it started. A sandbox has no cgroups of its own to hold them, so they are
// known by three signs: a session, a parent, or a mark. The mark is a random value of RLIMIT_LOCKS,
// which Linux does not enforce, every child inherits, and not even the sandbox's root can raise.
// Under gVisor it is one of RLIMIT_RSS.
struct Family {
  pid_t leader = 0;  // 0 if only the mark is known.
  std::optional<rlim_t> mark;
};

// Nothing if the agent's own limit leaves no room for one that is unique.
std::optional<rlim_t> new_mark(Executor& executor);

// The process groups of this process's children. Empty without /proc.
std::set<pid_t> groups_of_children();

// Ends once none of them is left alive, or fails after kKillTime.
Task<Result<>> kill_family(Executor& executor, Family family);

}  // namespace sandbar::agent

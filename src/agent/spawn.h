#pragma once

#include <sys/resource.h>

#include <array>
#include <optional>
#include <string>
#include <vector>

#include "agent/accounts.h"
#include "base/file.h"
#include "base/text.h"

namespace sandbar::agent {

struct Launch {
  std::vector<std::string> argv;  // The first is looked up in the PATH of `environment`.
  StringMap environment;
  Account account;
  std::string cwd;
  std::optional<std::array<int, 3>> stdio;  // The agent's own if there is none.
  bool on_terminal = false;
  bool expendable =
      true;  // Killed for lack of memory before the agent and the container's command.
  std::optional<rlim_t> mark;  // See Family.
};

// Starts a program in a session of its own, and returns once it runs.
// Fails with kExhausted at the process limit, and with kInvalid where
// the program or the folder cannot be used. The caller sees to reaping, after a failure too.
Result<pid_t> spawn(const Launch& launch);

// Makes sure that 0, 1 and 2 are open, and that no other inherited descriptor reaches a child.
// Called once, so that spawn() has none of that to do.
Result<> seal_descriptors();

}  // namespace sandbar::agent

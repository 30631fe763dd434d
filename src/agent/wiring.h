#pragma once

#include <sys/ioctl.h>

#include <array>

#include "agent/accounts.h"
#include "base/file.h"

namespace sandbar::agent {

// The descriptors between the agent and one command.
struct Wiring {
  std::array<Fd, 3> child;  // Its standard input, output and error.
  Fd input;                 // None if it takes no input.
  Fd output;
  Fd errors;  // None on a terminal.
};

// They belong to `account`, or the command could not open /dev/stdout.
Result<Wiring> wire_pipes(const Account& account, bool with_input);
Result<Wiring> wire_terminal(const Account& account, const winsize& size);

Result<> resize_terminal(int terminal, const winsize& size);

// A close-on-exec copy.
Result<Fd> duplicate(int fd);

}  // namespace sandbar::agent

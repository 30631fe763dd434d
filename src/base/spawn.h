#pragma once

#include <sys/types.h>

#include <optional>
#include <string>
#include <vector>

#include "base/error.h"

namespace sandbar {

// The argument that exec takes. It points into `strings`.
std::vector<char*> c_strings(std::vector<std::string>& strings);

// A program to start, with none of our signal settings.
struct Spawn {
  static constexpr int kDevNull = -1;

  std::vector<std::string> command;
  // Its descriptors, from 0 up. It gets no others.
  std::vector<int> fds;
  // If it is not the command's first word. A bare name is sought on PATH.
  std::string program;
  // NAME=VALUE, if not ours.
  std::optional<std::vector<std::string>> variables;
  std::string folder;  // Empty for ours.
  bool own_session = false;
};

// The caller must reap it. Errors begin with `attempt`.
Result<pid_t> spawn_program(Spawn spawn, std::string_view attempt);

}  // namespace sandbar

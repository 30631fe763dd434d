#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "agent/accounts.h"
#include "base/file.h"
#include "base/text.h"

// Running a task in another container of a pod that shares its processes.
namespace sandbar::tasks {

// A container, as its first process has it.
struct MainContainer {
  Fd process;  // Its folder in /proc, which never comes to mean another process.
  StringMap environment;
  std::string workdir;
  agent::Account account;
  uint64_t capabilities = 0;  // The bounding set.
  bool no_new_privileges = false;
};

// Fails with kNotFound while no process says that it is that container's.
Result<MainContainer> find_main_container(std::string_view name);

// Moves this process into it, and gives up what the container's own programs could not gain.
Result<> enter(const MainContainer& container);

}  // namespace sandbar::tasks

#include "base/spawn.h"

#include <spawn.h>
#include <unistd.h>

#include <csignal>

#include "base/file.h"

namespace sandbar {

std::vector<char*> c_strings(std::vector<std::string>& strings) {
  std::vector<char*> pointers;
  pointers.reserve(strings.size() + 1);
  for (std::string& text : strings) pointers.push_back(text.data());
  pointers.push_back(nullptr);
  return pointers;
}

Result<pid_t> spawn_program(Spawn spawn, std::string_view attempt) {
  const int count = static_cast<int>(spawn.fds.size());
  std::vector<Fd> copies;  // Above the numbers that they are to get, so none overwrites another.
  for (int& fd : spawn.fds) {
    if (fd == Spawn::kDevNull) continue;
    fd = copies.emplace_back(::fcntl(fd, F_DUPFD_CLOEXEC, count)).get();
    if (fd < 0) return from_errno(errno, attempt);
  }
  posix_spawn_file_actions_t actions;
  ::posix_spawn_file_actions_init(&actions);
  for (int number = 0; number < count; ++number) {
    if (spawn.fds[number] == Spawn::kDevNull) {
      ::posix_spawn_file_actions_addopen(&actions, number, "/dev/null", O_RDWR, 0);
    } else {
      ::posix_spawn_file_actions_adddup2(&actions, spawn.fds[number], number);
    }
  }
  ::posix_spawn_file_actions_addclosefrom_np(&actions, count);
  if (!spawn.folder.empty()) ::posix_spawn_file_actions_addchdir_np(&actions, spawn.folder.c_str());

  posix_spawnattr_t attributes;
  ::posix_spawnattr_init(&attributes);
  sigset_t signals;
  ::sigemptyset(&signals);
  ::posix_spawnattr_setsigmask(&attributes, &signals);
  ::sigfillset(&signals);
  ::posix_spawnattr_setsigdefault(&attributes, &signals);
  ::posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF |
                                              (spawn.own_session ? POSIX_SPAWN_SETSID : 0));
  const std::string& program = spawn.program.empty() ? spawn.command.at(0) : spawn.program;
  pid_t pid = 0;
  const int refused =
      ::posix_spawnp(&pid, program.c_str(), &actions, &attributes, c_strings(spawn.command).data(),
                     spawn.variables ? c_strings(*spawn.variables).data() : environ);
  ::posix_spawnattr_destroy(&attributes);
  ::posix_spawn_file_actions_destroy(&actions);
  if (refused != 0) return from_errno(refused, attempt);
  return pid;
}

}  // namespace sandbar

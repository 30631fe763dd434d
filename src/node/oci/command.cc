#include "node/oci/command.h"

#include <poll.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>

#include "node/kernel/process.h"
#include "node/launcher/container.h"

namespace sandbar::node::oci {

Result<pid_t> start_command(std::vector<std::string> command, const std::vector<int>& fds) {
  std::vector<Fd> copies;  // Above the numbers that they are to get, so none overwrites another.
  for (const int fd : fds) {
    if (!copies.emplace_back(::fcntl(fd, F_DUPFD_CLOEXEC, static_cast<int>(fds.size())))) {
      return os_fail("run {}", command[0]);
    }
  }
  posix_spawn_file_actions_t actions;
  ::posix_spawn_file_actions_init(&actions);
  int number = 0;
  for (const Fd& fd : copies) ::posix_spawn_file_actions_adddup2(&actions, fd.get(), number++);
  ::posix_spawn_file_actions_addclosefrom_np(&actions, number);
  posix_spawnattr_t attributes;
  ::posix_spawnattr_init(&attributes);
  sigset_t none;
  ::sigemptyset(&none);
  ::posix_spawnattr_setsigmask(&attributes, &none);
  ::posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK);

  std::vector<std::string> env{"PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"};
  pid_t pid = 0;
  const int refused = ::posix_spawn(&pid, command[0].c_str(), &actions, &attributes,
                                    c_strings(command).data(), c_strings(env).data());
  ::posix_spawnattr_destroy(&attributes);
  ::posix_spawn_file_actions_destroy(&actions);
  if (refused != 0) return from_errno(refused, "run " + command[0]);
  return pid;
}

int32_t wait_for_command(pid_t pid) {
  siginfo_t ended{};
  if (TEMP_FAILURE_RETRY(::waitid(P_PID, pid, &ended, WEXITED)) != 0) return kCannotExecute;
  return exit_status(ended);
}

Result<Outcome> run_command(std::vector<std::string> command, Duration limit) {
  TRY_ASSIGN(const Fd nothing, open_file("/dev/null", O_RDONLY));
  const Fd output(::memfd_create("output", MFD_CLOEXEC));
  if (!output) return os_fail("run {}", command[0]);
  TRY_ASSIGN(const pid_t pid,
             start_command(std::move(command), {nothing.get(), output.get(), output.get()}));
  TRY_ASSIGN(const Fd process, open_process(pid));
  pollfd end{.fd = process.get(), .events = POLLIN};
  if (TEMP_FAILURE_RETRY(::poll(&end, 1, static_cast<int>(limit / 1ms))) == 0) {
    send_signal(process.get(), SIGKILL);
    wait_for_command(pid);
    return fail(Code::kTimeout, "the runtime did not answer within {} s", limit / 1s);
  }
  Outcome outcome{wait_for_command(pid), std::string(size_t{64} << 10U, '\0')};
  const ssize_t size = ::pread(output.get(), outcome.output.data(), outcome.output.size(), 0);
  outcome.output.resize(std::max<ssize_t>(size, 0));
  return outcome;
}

}  // namespace sandbar::node::oci

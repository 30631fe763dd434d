#include "node/oci/command.h"

#include <poll.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>

#include "node/kernel/process.h"
#include "node/launcher/container.h"

namespace sandbar::node::oci {

Result<pid_t> start_command(std::vector<std::string> command, const std::vector<int>& fds) {
  const std::string attempt = "run " + command[0];
  std::vector<std::string> env{"PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"};
  return spawn_program({.command = std::move(command), .fds = fds, .variables = std::move(env)},
                       attempt);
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

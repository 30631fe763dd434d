#include "agent/guest.h"

#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <csignal>

#include "agent/injection.h"
#include "agent/tunnel.h"
#include "base/envd.h"

namespace sandbar::agent {
namespace {

[[noreturn]] void relay_until_killed() {
  ::prctl(PR_SET_NAME, "sandbar-relay");
  ::setsid();  // The command may signal its whole group.
  std::ignore = std::signal(SIGPIPE, SIG_IGN);
  net::Loop loop;
  if (auto mux = serve_mux_stdio(loop)) {
    TaskGroup tasks;
    tasks.spawn(std::move(*mux));
    loop.run();
  }
  ::_exit(1);
}

}  // namespace

Error run_beside_relay(std::vector<std::string> command) {
  // With no exit signal it is not among the children that the command may wait for.
  const auto pid = ::syscall(SYS_clone, 0, 0, 0, 0, 0);
  if (pid < 0) return os_fail("start the relay");
  if (pid == 0) relay_until_killed();
  const auto nothing = open_file("/dev/null", O_RDONLY);
  if (!nothing) return nothing.error();
  if (::dup2(nothing->get(), STDIN_FILENO) < 0 || ::dup2(STDERR_FILENO, STDOUT_FILENO) < 0) {
    return os_fail("redirect the standard streams");
  }
  return become_command(std::move(command));
}

Result<> announce_identity(const std::string& hostname) {
  if (::sethostname(hostname.data(), hostname.size()) != 0) return os_fail("set the hostname");
  TRY_ASSIGN(const std::string variables, read_file("/proc/self/environ"));
  return replace_file("/dev/.sandbar-identity", variables);
}

}  // namespace sandbar::agent

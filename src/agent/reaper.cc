#include "agent/reaper.h"

#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>

#include "base/async.h"

namespace sandbar::agent {
namespace {

// The C library refuses to touch its own two signals, which posix_spawn() leaves ignored.
void restore_default_actions() {
  const std::array<uint64_t, 4> default_action{};
  for (int signal = 1; signal < NSIG; ++signal) {
    ::syscall(SYS_rt_sigaction, signal, default_action.data(), nullptr, NSIG / 8);
  }
}

}  // namespace

Result<std::unique_ptr<Reaper>> Reaper::start(net::Loop& loop, SignalHandler on_signal) {
  if (::getpid() != 1 && ::prctl(PR_SET_CHILD_SUBREAPER, 1) != 0 && errno != EINVAL) {
    return os_fail("become a subreaper");
  }
  // A real fault ends the agent whether its signal is blocked or not.
  sigset_t all;
  ::sigfillset(&all);
  ::pthread_sigmask(SIG_SETMASK, &all, nullptr);
  restore_default_actions();
  Fd signals(::signalfd(-1, &all, SFD_CLOEXEC));
  if (!signals) return os_fail("open a signalfd");
  TRY_ASSIGN(auto watched, net::AsyncFd::adopt(loop, std::move(signals)));
  return std::make_unique<Reaper>(loop, std::move(watched), std::move(on_signal));
}

Reaper::Reaper(net::Loop& loop, net::AsyncFd signals, SignalHandler on_signal)
    : signals_(std::move(signals)), on_signal_(std::move(on_signal)) {
  tasks_.spawn(run(loop));
}

void Reaper::on_exit(pid_t child, ExitHandler handler) { children_[child] = std::move(handler); }

Task<> Reaper::run(net::Loop& loop) {
  for (;;) {
    // Handlers run only from the loop, and a storm of signals leaves it time for other work.
    co_await next_turn(loop);
    reap();
    signalfd_siginfo info{};
    while (::read(signals_.get(), &info, sizeof info) != sizeof info) co_await signals_.readable();
    const auto signal = static_cast<int>(info.ssi_signo);
    // The last two come of the agent's own writes, which report the failure themselves.
    if (signal != SIGCHLD && signal != SIGPIPE && signal != SIGXFSZ) {
      on_signal_(signal, static_cast<pid_t>(info.ssi_pid));
    }
  }
}

void Reaper::reap() {
  int status = 0;
  for (pid_t pid = 0; (pid = ::waitpid(-1, &status, WNOHANG)) > 0;) {
    if (const auto child = children_.extract(pid)) child.mapped()(status);
  }
}

}  // namespace sandbar::agent

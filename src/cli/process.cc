#include "cli/process.h"

#include <sys/resource.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include <csignal>

#include "net/stream.h"

namespace sandbar::cli {
namespace {

Result<Fd> listen_at(const std::string& text) {
  TRY_ASSIGN(const net::Address address, net::Address::parse(text));
  return net::listen(address);
}

}  // namespace

Result<Fd> listen_on(std::string_view address, std::string_view flag) {
  const bool everywhere = address.starts_with(':');
  Result<Fd> listener = listen_at(fmt::format("{}{}", everywhere ? "[::]" : "", address));
  if (!listener && everywhere) listener = listen_at(fmt::format("0.0.0.0{}", address));
  if (!listener) return listener.error().within(flag);
  return listener;
}

Result<Fd> catch_stop_signals(std::initializer_list<int> others) {
  std::ignore = std::signal(SIGPIPE, SIG_IGN);
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGINT);
  sigaddset(&signals, SIGTERM);
  for (const int other : others) {
    struct sigaction present{};  // As nohup leaves it.
    if (::sigaction(other, nullptr, &present) == 0 && present.sa_handler == SIG_IGN) continue;
    sigaddset(&signals, other);
  }
  ::pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  Fd fd(::signalfd(-1, &signals, SFD_CLOEXEC));
  if (!fd) return os_fail("wait for signals");
  return fd;
}

Task<Error> interruption(net::AsyncFd& signals) {
  for (int number = SIGWINCH; number == SIGWINCH;) number = co_await next_signal(signals);
  co_return fail(Code::kUnavailable, "interrupted");
}

void raise_descriptor_limit() {
  rlimit limit{};
  if (::getrlimit(RLIMIT_NOFILE, &limit) != 0) return;
  limit.rlim_cur = limit.rlim_max;
  ::setrlimit(RLIMIT_NOFILE, &limit);
}

Task<int> next_signal(net::AsyncFd& signals) {
  signalfd_siginfo signal{};
  while (::read(signals.get(), &signal, sizeof signal) < 0) co_await signals.readable();
  co_return static_cast<int>(signal.ssi_signo);
}

}  // namespace sandbar::cli

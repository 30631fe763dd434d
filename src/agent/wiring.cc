#include "agent/wiring.h"

#include <termios.h>
#include <unistd.h>

#include <cstdlib>

namespace sandbar::agent {
namespace {

Result<> open_pipe(const Account& account, Fd& reader, Fd& writer) {
  std::array<int, 2> ends{};
  if (::pipe2(ends.data(), O_CLOEXEC) != 0) return os_fail("open a pipe");
  reader = Fd(ends[0]);
  writer = Fd(ends[1]);
  (void)give_to(account, reader.get());  // Not every kernel allows it, and few commands need it.
  return {};
}

Result<Fd> open_far_side(int terminal) {
  std::array<char, 64> name{};
  if (::unlockpt(terminal) != 0 || ::ptsname_r(terminal, name.data(), name.size()) != 0) {
    return os_fail("unlock a terminal");
  }
  return open_file(name.data(), O_RDWR | O_NOCTTY);
}

}  // namespace

Result<Wiring> wire_pipes(const Account& account, bool with_input) {
  Wiring wiring;
  if (with_input) {
    TRY(open_pipe(account, wiring.child[0], wiring.input));
  } else {
    TRY_ASSIGN(wiring.child[0], open_file("/dev/null", O_RDONLY | O_NONBLOCK));
  }
  TRY(open_pipe(account, wiring.output, wiring.child[1]));
  TRY(open_pipe(account, wiring.errors, wiring.child[2]));
  return wiring;
}

Result<Wiring> wire_terminal(const Account& account, const winsize& size) {
  Wiring wiring;
  wiring.output = Fd(::open("/dev/ptmx", O_RDWR | O_NOCTTY | O_CLOEXEC));
  if (!wiring.output && errno == ENOSPC) return fail(Code::kExhausted, "no terminal is free");
  if (!wiring.output) return Error{Code::kInternal, os_fail("open /dev/ptmx").message};
  TRY_ASSIGN(wiring.input, duplicate(wiring.output.get()));
  TRY_ASSIGN(wiring.child[0], open_far_side(wiring.output.get()));
  const int far_side = wiring.child[0].get();
  TRY_ASSIGN(wiring.child[1], duplicate(far_side));
  TRY_ASSIGN(wiring.child[2], duplicate(far_side));
  TRY(resize_terminal(wiring.output.get(), size));
  (void)give_to(account, far_side);
  if (termios modes{}; ::tcgetattr(far_side, &modes) == 0) {
    modes.c_iflag |= IUTF8;  // Backspace erases a character, not a byte.
    ::tcsetattr(far_side, TCSANOW, &modes);
  }
  return wiring;
}

Result<> resize_terminal(int terminal, const winsize& size) {
  if (::ioctl(terminal, TIOCSWINSZ, &size) != 0) return os_fail("resize a terminal");
  return {};
}

Result<Fd> duplicate(int fd) {
  Fd copy(::fcntl(fd, F_DUPFD_CLOEXEC, 3));
  if (!copy) return os_fail("copy descriptor {}", fd);
  return copy;
}

}  // namespace sandbar::agent

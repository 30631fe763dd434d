#include "cli/sandboxes/stdio.h"

#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <thread>

#include "base/async.h"

namespace sandbar::cli {
namespace {

void pump_input(const Fd& sink) {
  for (std::string buffer(size_t{64} << 10U, '\0');;) {
    const ssize_t count = TEMP_FAILURE_RETRY(::read(STDIN_FILENO, buffer.data(), buffer.size()));
    if (count < 0 && errno == EAGAIN) {  // Another process has made it non-blocking.
      pollfd input{.fd = STDIN_FILENO, .events = POLLIN};
      ::poll(&input, 1, -1);
    } else if (count <= 0 || !write_all(sink.get(), std::string_view(buffer).substr(0, count))) {
      return;
    }
  }
}

}  // namespace

Result<std::pair<net::StreamPtr, Fd>> stream_to_thread(net::Loop& loop) {
  std::array<int, 2> ends{};
  if (::socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) {
    return os_fail("make a pair of sockets");
  }
  Fd blocking(ends[1]);
  TRY_ASSIGN(net::StreamPtr stream, net::stream_of(loop, Fd(ends[0])));
  return std::pair(std::move(stream), std::move(blocking));
}

Result<net::StreamPtr> standard_input(net::Loop& loop) {
  TRY_ASSIGN(auto ends, stream_to_thread(loop));
  std::thread(pump_input, std::move(ends.second)).detach();
  return std::move(ends.first);
}

Task<Result<>> write_aside(Executor& executor, int fd, std::string bytes) {
  return offload(executor, [fd, bytes = std::move(bytes)] { return write_all(fd, bytes); });
}

winsize terminal_size() {
  for (const int fd : {STDOUT_FILENO, STDIN_FILENO}) {
    winsize size{};
    if (::ioctl(fd, TIOCGWINSZ, &size) == 0 && size.ws_row > 0) return size;
  }
  return {.ws_row = 24, .ws_col = 80};
}

RawTerminal::RawTerminal() {
  termios mode{};
  if (::tcgetattr(STDIN_FILENO, &mode) != 0) return;
  before_ = mode;
  ::cfmakeraw(&mode);
  ::tcsetattr(STDIN_FILENO, TCSADRAIN, &mode);
}

RawTerminal::~RawTerminal() {
  if (before_) ::tcsetattr(STDIN_FILENO, TCSADRAIN, &*before_);
}

}  // namespace sandbar::cli

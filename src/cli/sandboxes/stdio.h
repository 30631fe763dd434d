#pragma once

#include <sys/ioctl.h>
#include <termios.h>

#include <optional>
#include <utility>

#include "net/stream.h"

// This process's own input, output and terminal. They may be files, and are shared with the shell,
// so they are never made non-blocking.
namespace sandbar::cli {

// A stream, and a blocking descriptor for its other end.
Result<std::pair<net::StreamPtr, Fd>> stream_to_thread(net::Loop& loop);

// Standard input, through a thread that lasts until it ends. Block signals first.
Result<net::StreamPtr> standard_input(net::Loop& loop);

// Leaves the loop free while a slow reader holds it up.
Task<Result<>> write_aside(Executor& executor, int fd, std::string bytes);

// 24 by 80 if there is no terminal.
winsize terminal_size();

// While it lives, the terminal on standard input passes on every key, and changes no output.
class RawTerminal {
 public:
  RawTerminal();
  RawTerminal(const RawTerminal&) = delete;
  RawTerminal& operator=(const RawTerminal&) = delete;
  ~RawTerminal();

 private:
  std::optional<termios> before_;
};

}  // namespace sandbar::cli

#pragma once

#include <memory>

#include "base/async.h"
#include "net/loop.h"

namespace sandbar::agent {

// A command's input. Writes wait for the command to read, and never interleave.
class Input {
 public:
  explicit Input(Executor& executor) : executor_(executor), changed_(executor) {}

  void open(net::AsyncFd fd) { fd_ = std::make_shared<net::AsyncFd>(std::move(fd)); }
  // -1 unless it is open.
  [[nodiscard]] int fd() const { return fd_ ? fd_->get() : -1; }

  Task<Result<>> write(std::string_view bytes);
  // Closes it after the writes that came before.
  Task<> finish();
  // Closes it now. Waiting writes fail.
  void close();

 private:
  Executor& executor_;
  std::shared_ptr<net::AsyncFd> fd_;  // A write that waits on it keeps it until it wakes.
  bool writing_ = false;
  Signal changed_;
};

}  // namespace sandbar::agent

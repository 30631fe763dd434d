#pragma once

#include <memory>

#include "net/loop.h"

namespace sandbar::net {

// A pipe through which the kernel hands pages from one socket to another.
class Conduit {
 public:
  // Each takes two descriptors that no other limit counts.
  static constexpr size_t kMostAtOnce = 32;

  // Null if there are that many, or no descriptors.
  static std::unique_ptr<Conduit> open();
  Conduit(const Conduit&) = delete;
  Conduit& operator=(const Conduit&) = delete;
  ~Conduit();

  // While it is empty. Takes at least one byte, and fails if the socket has ended.
  Task<Result<size_t>> fill(AsyncFd& socket, uint64_t most);
  Task<Result<>> drain(AsyncFd& socket);

 private:
  Conduit(Fd exit, Fd entry);

  Fd exit_;
  Fd entry_;
  size_t held_ = 0;
};

}  // namespace sandbar::net

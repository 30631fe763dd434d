#pragma once

#include <optional>

#include "net/stream.h"

namespace sandbar::net {

// The stream behind stream_of(). It tries each system call first, and waits only if it must. But
// fill() does not try a socket that it has emptied until the loop has heard from it.
class FdStream final : public Stream {
 public:
  explicit FdStream(AsyncFd fd) : fd_(std::move(fd)) {}

  Task<Result<size_t>> read(std::span<char> buffer) override;
  Task<Result<size_t>> fill(Buffer& buffer) override;
  Task<> stirred() override;
  Task<Result<>> write(std::string_view bytes) override;
  Task<Result<>> write_pieces(std::span<const std::string_view> pieces) override;
  void close_write() override;
  AsyncFd* bare_socket() override { return is_socket_ ? &fd_ : nullptr; }

  // Ends when the other end of a socket has closed or been reset. It consumes nothing, but counts
  // as a read.
  Task<> hung_up() { return fd_.hung_up(); }
  // Makes the close of a socket a reset, which its peer cannot take for a proper end.
  void reset_on_close();
  [[nodiscard]] bool peer_is_loopback() const;

 private:
  // Nothing if the caller is to wait.
  std::optional<Result<size_t>> try_read(std::span<char> buffer);
  bool must_yield();

  AsyncFd fd_;
  bool write_closed_ = false;
  bool is_socket_ = true;  // Until a call says otherwise.
  unsigned calls_ = 0;
};

}  // namespace sandbar::net

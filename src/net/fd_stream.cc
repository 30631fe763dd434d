#include "net/fd_stream.h"

#include <fcntl.h>
#include <netinet/in.h>
#include <sys/socket.h>
#include <sys/uio.h>
#include <unistd.h>

#include <array>

namespace sandbar::net {

Result<StreamPtr> stream_of(Loop& loop, Fd fd) {
  TRY_ASSIGN(AsyncFd watched, AsyncFd::adopt(loop, std::move(fd)));
  return StreamPtr(std::make_unique<FdStream>(std::move(watched)));
}

// A stream that is always ready would otherwise keep the loop to itself.
bool FdStream::must_yield() {
  constexpr unsigned kCallsPerTurn = 16;
  return ++calls_ % kCallsPerTurn == 0;
}

std::optional<Result<size_t>> FdStream::try_read(std::span<char> buffer) {
  ssize_t count = -1;
  if (is_socket_) {
    count = ::recv(fd_.get(), buffer.data(), buffer.size(), 0);
    is_socket_ = count >= 0 || errno != ENOTSOCK;
  }
  if (!is_socket_) count = TEMP_FAILURE_RETRY(::read(fd_.get(), buffer.data(), buffer.size()));
  // A terminal gives one line at a time, so only of a socket does a short read tell this.
  if (count < 0 ? errno == EAGAIN : is_socket_ && count > 0 && count < std::ssize(buffer)) {
    fd_.note_drained();
  }
  if (count >= 0) return static_cast<size_t>(count);
  if (errno == EAGAIN) return std::nullopt;
  if (errno == EIO) return size_t{0};  // How a terminal says that its other side has closed.
  return os_fail("read");
}

Task<Result<size_t>> FdStream::read(std::span<char> buffer) {
  if (!fd_.is_drained() && must_yield()) co_await fd_.readable();
  while (true) {
    if (auto count = try_read(buffer)) co_return std::move(*count);
    co_await fd_.readable();
  }
}

Task<Result<size_t>> FdStream::fill(Buffer& buffer) {
  for (bool wait = fd_.is_drained() || must_yield();; wait = true) {
    if (wait) {
      buffer.release();
      calls_ = 0;
      co_await fd_.readable();
    }
    if (auto count = try_read(buffer.space())) {
      if (*count) buffer.commit(**count);
      co_return std::move(*count);
    }
  }
}

Task<> FdStream::stirred() {
  if (fd_.is_drained()) co_await fd_.readable();
  co_await Stream::stirred();
}

Task<Result<>> FdStream::write(std::string_view bytes) {
  co_return co_await write_pieces(std::span(&bytes, 1));
}

Task<Result<>> FdStream::write_pieces(std::span<const std::string_view> pieces) {
  if (must_yield()) co_await fd_.writable();
  size_t written = 0;  // Counted from the start of the first piece that is left.
  while (true) {
    while (!pieces.empty() && written >= pieces.front().size()) {
      written -= pieces.front().size();
      pieces = pieces.subspan(1);
    }
    if (pieces.empty()) co_return {};
    if (write_closed_) co_return from_errno(EPIPE, "write");

    std::array<iovec, 4> batch{};
    const size_t size = std::min(batch.size(), pieces.size());
    for (size_t i = 0; i < size; ++i) {
      const std::string_view piece = pieces[i].substr(i == 0 ? written : 0);
      batch[i] = {const_cast<char*>(piece.data()), piece.size()};
    }
    const ssize_t count = ::writev(fd_.get(), batch.data(), static_cast<int>(size));
    if (count >= 0) {
      written += static_cast<size_t>(count);
    } else if (errno == EAGAIN || errno == EINTR) {
      co_await fd_.writable();
    } else {
      co_return os_fail("write");
    }
  }
}

void FdStream::close_write() {
  if (std::exchange(write_closed_, true)) return;
  if (::shutdown(fd_.get(), SHUT_WR) == 0 || errno != ENOTSOCK) return;
  // A pipe has no half-close, so its writing end is let go of altogether.
  if ((::fcntl(fd_.get(), F_GETFL) & O_ACCMODE) == O_WRONLY) fd_.close();
}

bool FdStream::peer_is_loopback() const {
  union {
    sockaddr_in6 v6;
    sockaddr_in v4;
    sockaddr any;
  } peer{};
  socklen_t size = sizeof peer;
  if (::getpeername(fd_.get(), &peer.any, &size) != 0) return false;
  if (peer.any.sa_family == AF_INET) return ntohl(peer.v4.sin_addr.s_addr) >> 24U == IN_LOOPBACKNET;
  const in6_addr* ip = &peer.v6.sin6_addr;
  return peer.any.sa_family == AF_INET6 &&
         (IN6_IS_ADDR_LOOPBACK(ip) ||
          (IN6_IS_ADDR_V4MAPPED(ip) && ip->s6_addr[12] == IN_LOOPBACKNET));
}

void FdStream::reset_on_close() {
  const linger at_once{.l_onoff = 1, .l_linger = 0};
  ::setsockopt(fd_.get(), SOL_SOCKET, SO_LINGER, &at_once, sizeof at_once);
}

}  // namespace sandbar::net

#include "net/conduit.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>

namespace sandbar::net {
namespace {

constexpr int kConduitBytes = 256 << 10;

std::atomic<size_t> open_conduits = 0;  // NOLINT(*-avoid-non-const-global-variables)

}  // namespace

std::unique_ptr<Conduit> Conduit::open() {
  std::array<int, 2> ends{};
  if (open_conduits >= kMostAtOnce || ::pipe2(ends.data(), O_CLOEXEC | O_NONBLOCK) != 0)
    return nullptr;
  ::fcntl(ends[0], F_SETPIPE_SZ, kConduitBytes);  // A smaller one only takes more calls.
  return std::unique_ptr<Conduit>(new Conduit(Fd(ends[0]), Fd(ends[1])));
}

Conduit::Conduit(Fd exit, Fd entry) : exit_(std::move(exit)), entry_(std::move(entry)) {
  ++open_conduits;
}

Conduit::~Conduit() { --open_conduits; }

Task<Result<size_t>> Conduit::fill(AsyncFd& socket, uint64_t most) {
  while (true) {
    co_await socket.readable();  // Even if it is ready, so that others get their turns.
    const ssize_t count = ::splice(socket.get(), nullptr, entry_.get(), nullptr,
                                   std::min<uint64_t>(most, kConduitBytes), SPLICE_F_NONBLOCK);
    if (count > 0) co_return held_ = count;
    if (count == 0)
      co_return fail(Code::kUnavailable, "the connection closed in the middle of a message");
    if (errno != EAGAIN) co_return os_fail("read");
    socket.note_drained();  // At an urgent byte it stays readable, and gives nothing.
  }
}

Task<Result<>> Conduit::drain(AsyncFd& socket) {
  while (held_ > 0) {
    const ssize_t count =
        ::splice(exit_.get(), nullptr, socket.get(), nullptr, held_, SPLICE_F_NONBLOCK);
    if (count >= 0) {
      held_ -= count;
    } else if (errno == EAGAIN || errno == EINTR) {
      co_await socket.writable();
    } else {
      co_return os_fail("write");
    }
  }
  co_return {};
}

}  // namespace sandbar::net

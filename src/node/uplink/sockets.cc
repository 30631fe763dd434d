#include "node/uplink/sockets.h"

#include <netdb.h>
#include <netinet/tcp.h>

#include <cstring>

#include "base/async.h"
#include "base/text.h"

namespace sandbar::node::uplink {
namespace {

constexpr Duration kHalfClosedCheck = 1min;

int pending_error(int socket) {
  int error = 0;
  socklen_t size = sizeof error;
  return ::getsockopt(socket, SOL_SOCKET, SO_ERROR, &error, &size) == 0 ? error : errno;
}

void reset_on_close(int socket, bool reset) {
  const linger choice{.l_onoff = reset ? 1 : 0, .l_linger = 0};
  ::setsockopt(socket, SOL_SOCKET, SO_LINGER, &choice, sizeof choice);
}

struct Relay {
  net::Loop& loop;
  std::span<char> scratch;
  int ways_ended = 0;
  bool broken = false;
};

// Ends only when the whole relay should.
Task<bool> pump(Relay& relay, net::AsyncFd& from, net::AsyncFd& to) {
  for (;;) {
    co_await from.readable();
    const ssize_t size = ::recv(from.get(), relay.scratch.data(), relay.scratch.size(), MSG_PEEK);
    if (size < 0 && errno == EAGAIN) continue;
    if (size < 0) co_return false;
    if (size == 0 && relay.broken) co_return false;
    if (size == 0) break;
    const ssize_t sent = ::send(to.get(), relay.scratch.data(), size, MSG_NOSIGNAL);
    // What `to` said before its reset is still to be passed on, by the other way.
    if (sent < 0 && errno != EAGAIN) relay.broken = true;
    if (sent < 0 && relay.broken) break;
    if (sent > 0) ::recv(from.get(), relay.scratch.data(), sent, MSG_TRUNC);
    if (sent < size) co_await to.writable();
  }
  ::shutdown(to.get(), SHUT_WR);
  if (++relay.ways_ended == 2) co_return !relay.broken;
  // No event tells of a peer that goes away after its half-close.
  while (pending_error(from.get()) == 0) co_await sleep_for(relay.loop, kHalfClosedCheck);
  co_return false;
}

}  // namespace

SocketAddress SocketAddress::of(plan::Ipv4 address, uint16_t port) {
  return {.v4 = {.sin_family = AF_INET, .sin_port = htons(port), .sin_addr = {htonl(address)}}};
}

Result<SocketAddress> SocketAddress::parse(const std::string& host, uint16_t port) {
  const addrinfo numeric{.ai_flags = AI_NUMERICHOST | AI_NUMERICSERV, .ai_socktype = SOCK_DGRAM};
  addrinfo* found = nullptr;
  if (::getaddrinfo(host.c_str(), std::to_string(port).c_str(), &numeric, &found) != 0) {
    return fail(Code::kInvalid, "{} is not an IP address", quote(host));
  }
  SocketAddress address{};
  std::memcpy(&address, found->ai_addr, std::min<size_t>(found->ai_addrlen, sizeof address));
  ::freeaddrinfo(found);
  return address;
}

Result<net::AsyncFd> begin_connection(net::Loop& loop, const SocketAddress& peer, int type,
                                      int protocol) {
  Fd socket(::socket(peer.any.sa_family, type | SOCK_CLOEXEC | SOCK_NONBLOCK, protocol));
  if (!socket) return os_fail("make a socket");
  if (::connect(socket.get(), &peer.any, sizeof peer) != 0 && errno != EINPROGRESS) {
    return os_fail("connect");
  }
  return net::AsyncFd::adopt(loop, std::move(socket));
}

Task<Result<>> connected(net::AsyncFd& socket) {
  for (;;) {
    co_await socket.writable();
    SocketAddress peer{};
    socklen_t size = sizeof peer;
    if (::getpeername(socket.get(), &peer.any, &size) == 0) co_return Result<>();
    if (const int error = pending_error(socket.get())) co_return from_errno(error, "connect");
  }
}

Task<Fd> accept_next(net::Loop& loop, net::AsyncFd& listener) {
  for (;;) {
    co_await listener.readable();
    Fd socket(::accept4(listener.get(), nullptr, nullptr, SOCK_CLOEXEC));
    if (socket) co_return socket;
    if (errno != EAGAIN && errno != ECONNABORTED) co_await sleep_for(loop, 50ms);
  }
}

Task<Result<>> receive_more(net::AsyncFd& socket, std::string& bytes, size_t most) {
  for (;;) {
    co_await socket.readable();
    const size_t had = bytes.size();
    bytes.resize(had + most);
    const ssize_t size = ::recv(socket.get(), &bytes[had], most, 0);
    bytes.resize(had + std::max<ssize_t>(size, 0));
    if (size > 0) co_return Result<>();
    if (size == 0) co_return fail(Code::kUnavailable, "the peer has closed");
    if (errno != EAGAIN) co_return os_fail("receive");
  }
}

Task<Result<>> send_all(net::AsyncFd& socket, std::string_view bytes) {
  for (;;) {
    const ssize_t sent = ::send(socket.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL);
    if (sent < 0 && errno != EAGAIN) co_return os_fail("send");
    bytes.remove_prefix(std::max<ssize_t>(sent, 0));
    if (bytes.empty()) co_return Result<>();
    co_await socket.writable();
  }
}

void tune_for_relay(int socket) {
  const auto set = [socket](int level, int name, int value) {
    ::setsockopt(socket, level, name, &value, sizeof value);
  };
  set(IPPROTO_TCP, TCP_NODELAY, 1);
  set(IPPROTO_TCP, TCP_KEEPIDLE, 60);
  set(IPPROTO_TCP, TCP_KEEPINTVL, 20);
  set(SOL_SOCKET, SO_KEEPALIVE, 1);
  // What waits for a peer that does not read is the host's memory, and not the pod's.
  set(IPPROTO_TCP, TCP_NOTSENT_LOWAT, 256 << 10);
  reset_on_close(socket, true);
}

Task<> relay_sockets(net::Loop& loop, net::AsyncFd& one, net::AsyncFd& other,
                     std::span<char> scratch) {
  Relay relay{loop, scratch};
  const bool clean = co_await first_of(loop, pump(relay, one, other), pump(relay, other, one));
  reset_on_close(one.get(), !clean);
  reset_on_close(other.get(), !clean);
}

}  // namespace sandbar::node::uplink

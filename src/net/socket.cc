#include <arpa/inet.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include <array>

#include "base/text.h"
#include "net/fd_stream.h"
#include "net/stream.h"

namespace sandbar::net {
namespace {

constexpr int kBacklog = 65535;  // The kernel cuts it to net.core.somaxconn.

union SocketAddress {
  sockaddr_in6 v6;
  sockaddr_in v4;
  sockaddr any;

  [[nodiscard]] int family() const { return any.sa_family; }
  [[nodiscard]] socklen_t size() const { return family() == AF_INET ? sizeof v4 : sizeof v6; }
};

Result<SocketAddress> socket_address(const Address& address) {
  const char* host = address.host == "localhost" ? "127.0.0.1" : address.host.c_str();
  if (in_addr ip{}; ::inet_pton(AF_INET, host, &ip) == 1) {
    return SocketAddress{
        .v4 = {.sin_family = AF_INET, .sin_port = htons(address.port), .sin_addr = ip}};
  }
  if (in6_addr ip{}; ::inet_pton(AF_INET6, host, &ip) == 1) {
    return SocketAddress{
        .v6 = {.sin6_family = AF_INET6, .sin6_port = htons(address.port), .sin6_addr = ip}};
  }
  return fail(Code::kInvalid, "{} is not an IP address", quote(address.host));
}

Result<Fd> tcp_socket(const SocketAddress& address) {
  Fd socket(::socket(address.family(), SOCK_STREAM | SOCK_CLOEXEC, 0));
  if (!socket) return os_fail("make a socket");
  return socket;
}

void set_option(const Fd& socket, int level, int name, int value) {
  ::setsockopt(socket.get(), level, name, &value, sizeof value);
}

// No delay for small writes, and a peer that vanished is noticed within two minutes. Accepted
// sockets inherit this from their listener.
void tune(const Fd& socket) {
  set_option(socket, IPPROTO_TCP, TCP_NODELAY, 1);
  set_option(socket, IPPROTO_TCP, TCP_KEEPIDLE, 60);
  set_option(socket, IPPROTO_TCP, TCP_KEEPINTVL, 10);
  set_option(socket, IPPROTO_TCP, TCP_KEEPCNT, 6);
  set_option(socket, SOL_SOCKET, SO_KEEPALIVE, 1);
}

}  // namespace

Result<Address> Address::parse(std::string_view text) {
  const size_t colon = text.rfind(':');
  std::string_view host = text.substr(0, colon);
  const bool bracketed = host.starts_with('[') && host.ends_with(']');
  if (bracketed) host = host.substr(1, host.size() - 2);
  const auto port = parse_number<uint16_t>(text.substr(colon + 1));
  if (colon == std::string_view::npos || !port || host.empty() ||
      host.find_first_of(bracketed ? "[]/ " : "[]/ :") != std::string_view::npos) {
    return fail(Code::kInvalid, "{} is not an address of the form host:port", quote(text));
  }
  return Address{std::string(host), *port};
}

std::string Address::to_string() const {
  if (host.find(':') != std::string::npos) return fmt::format("[{}]:{}", host, port);
  return fmt::format("{}:{}", host, port);
}

Task<Result<StreamPtr>> connect_to_ip(Loop& loop, Address address) {
  CO_TRY_ASSIGN(const SocketAddress target, socket_address(address));
  CO_TRY_ASSIGN(Fd socket, tcp_socket(target));
  co_return co_await connect(loop, std::move(socket), std::move(address));
}

Task<Result<StreamPtr>> connect(Loop& loop, Fd socket, Address address) {
  CO_TRY_ASSIGN(const SocketAddress target, socket_address(address));
  tune(socket);
  CO_TRY_ASSIGN(AsyncFd watched, AsyncFd::adopt(loop, std::move(socket)));
  // Asking again tells how the attempt stands. On this machine it is usually over already.
  while (::connect(watched.get(), &target.any, target.size()) != 0 && errno != EISCONN) {
    if (errno == EALREADY) {
      co_await watched.writable();
    } else if (const int number = errno; number != EINPROGRESS && number != EINTR) {
      co_return from_errno(number, "connect to " + address.to_string());
    }
  }
  co_return StreamPtr(std::make_unique<FdStream>(std::move(watched)));
}

Result<Fd> listen(const Address& address) {
  const std::string attempt = "listen on " + address.to_string();
  const Result<SocketAddress> local = socket_address(address);
  if (!local) return local.error().within(attempt);
  TRY_ASSIGN(Fd socket, tcp_socket(*local));
  tune(socket);
  set_option(socket, SOL_SOCKET, SO_REUSEADDR, 1);
  if (local->family() == AF_INET6) set_option(socket, IPPROTO_IPV6, IPV6_V6ONLY, 0);
  if (::bind(socket.get(), &local->any, local->size()) != 0 ||
      ::listen(socket.get(), kBacklog) != 0) {
    return os_fail("{}", attempt);
  }
  return socket;
}

Result<Address> local_address(int socket) {
  SocketAddress local{};
  socklen_t size = sizeof local;
  if (::getsockname(socket, &local.any, &size) != 0) return os_fail("get a socket's address");
  const bool v4 = local.family() == AF_INET;
  const void* ip = v4 ? static_cast<const void*>(&local.v4.sin_addr) : &local.v6.sin6_addr;
  std::array<char, INET6_ADDRSTRLEN> text{};
  if (::inet_ntop(local.family(), ip, text.data(), text.size()) == nullptr) {
    return os_fail("get a socket's address");
  }
  return Address{text.data(), ntohs(v4 ? local.v4.sin_port : local.v6.sin6_port)};
}

}  // namespace sandbar::net

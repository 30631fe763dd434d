#pragma once

#include <netinet/in.h>

#include <span>
#include <string>

#include "net/loop.h"
#include "plan/address_set.h"

// Plain sockets, whose errors and resets the uplink passes on as they are.
namespace sandbar::node::uplink {

union SocketAddress {
  sockaddr_in6 v6;
  sockaddr_in v4;
  sockaddr any;

  static SocketAddress of(plan::Ipv4 address, uint16_t port);
  // Takes an IP address of either family.
  static Result<SocketAddress> parse(const std::string& host, uint16_t port);

  [[nodiscard]] plan::Ipv4 ipv4() const { return ntohl(v4.sin_addr.s_addr); }
  [[nodiscard]] uint16_t port() const { return ntohs(v4.sin_port); }
};

// Does not wait: see connected().
Result<net::AsyncFd> begin_connection(net::Loop& loop, const SocketAddress& peer, int type,
                                      int protocol = 0);
Task<Result<>> connected(net::AsyncFd& socket);
// The next connection, whatever fails before it comes.
Task<Fd> accept_next(net::Loop& loop, net::AsyncFd& listener);

// Appends at least one byte, or one datagram, and at most `most` bytes. Fails at a stream's end.
Task<Result<>> receive_more(net::AsyncFd& socket, std::string& bytes, size_t most);
Task<Result<>> send_all(net::AsyncFd& socket, std::string_view bytes);

// No delay for small writes, a peer that vanished is noticed, and closing resets the connection.
void tune_for_relay(int socket);
// Copies both ways, with half-closes, until both have ended or one is reset. Only in the first case
// will closing them not reset them. Bytes wait in the kernel, so all relays can share `scratch`.
Task<> relay_sockets(net::Loop& loop, net::AsyncFd& one, net::AsyncFd& other,
                     std::span<char> scratch);

}  // namespace sandbar::node::uplink

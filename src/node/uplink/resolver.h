#pragma once

#include <string>
#include <vector>

#include "node/uplink/dns.h"
#include "node/uplink/sockets.h"

namespace sandbar::node::uplink {

// "IP", "IP:PORT" or "[IPv6]:PORT".
Result<SocketAddress> parse_name_server(std::string_view text);

// DNS over TCP: each message follows its length.
Task<Result<std::string>> receive_dns_message(net::AsyncFd& socket);
Task<Result<>> send_dns_message(net::AsyncFd& socket, std::string_view message);

// The first conclusive reply of `servers`, asked in turn. With none, the host's own are asked.
Task<Result<std::string>> resolve(net::Loop& loop, std::vector<std::string> servers,
                                  Question question);

}  // namespace sandbar::node::uplink

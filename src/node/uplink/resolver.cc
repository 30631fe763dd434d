#include "node/uplink/resolver.h"

#include "base/async.h"
#include "net/stream.h"
#include "node/uplink/bytes.h"

namespace sandbar::node::uplink {
namespace {

// Below the 5 s after which the C library asks again, so that a second server gets its turn.
constexpr Duration kNameServerTime = 3s;

Task<Result<std::string>> receive_exactly(net::AsyncFd& socket, size_t count) {
  std::string bytes;
  while (bytes.size() < count) CO_TRY(co_await receive_more(socket, bytes, count - bytes.size()));
  co_return bytes;
}

Task<Result<std::string>> ask_over_tcp(net::Loop& loop, SocketAddress server, std::string query) {
  CO_TRY_ASSIGN(net::AsyncFd socket, begin_connection(loop, server, SOCK_STREAM));
  CO_TRY(co_await connected(socket));
  CO_TRY(co_await send_dns_message(socket, query));
  CO_TRY_ASSIGN(std::string reply, co_await receive_dns_message(socket));
  if (!is_reply_to(query, reply)) co_return fail(Code::kUnavailable, "not a reply");
  co_return reply;
}

Task<Result<std::string>> ask_server(net::Loop& loop, SocketAddress server, std::string query) {
  CO_TRY_ASSIGN(net::AsyncFd socket, begin_connection(loop, server, SOCK_DGRAM));
  CO_TRY(co_await send_all(socket, query));
  std::string reply;
  while (!is_reply_to(query, reply)) {
    reply.clear();
    CO_TRY(co_await receive_more(socket, reply, 4096));
  }
  if (!is_truncated(reply)) co_return reply;
  socket.close();
  co_return co_await ask_over_tcp(loop, server, std::move(query));
}

}  // namespace

Result<SocketAddress> parse_name_server(std::string_view text) {
  auto plain = SocketAddress::parse(std::string(text), 53);
  const auto with_port = net::Address::parse(text);
  return plain || !with_port ? plain : SocketAddress::parse(with_port->host, with_port->port);
}

Task<Result<std::string>> receive_dns_message(net::AsyncFd& socket) {
  CO_TRY_ASSIGN(const std::string length, co_await receive_exactly(socket, 2));
  co_return co_await receive_exactly(socket, ByteReader(length).number(2));
}

Task<Result<>> send_dns_message(net::AsyncFd& socket, std::string_view message) {
  std::string framed;
  append_number(framed, 2, message.size());
  co_return co_await send_all(socket, framed.append(message));
}

Task<Result<std::string>> resolve(net::Loop& loop, std::vector<std::string> servers,
                                  Question question) {
  if (servers.empty()) {  // Read each time, since a laptop changes networks.
    const auto configured = read_file("/etc/resolv.conf", size_t{64} << 10U);
    servers = name_servers_in(configured ? *configured : "");
  }
  for (const std::string& name : servers) {
    const auto server = parse_name_server(name);
    if (!server) continue;
    std::string query = make_query(ByteReader(loop.random_bytes(2)).number(2), question);
    auto reply = co_await with_timeout(loop, kNameServerTime, "",
                                       ask_server(loop, *server, std::move(query)));
    if (reply && is_conclusive(*reply)) co_return reply;
  }
  co_return fail(Code::kUnavailable, "no name server answered");
}

}  // namespace sandbar::node::uplink

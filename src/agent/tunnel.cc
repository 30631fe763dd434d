#include "agent/tunnel.h"

#include <unistd.h>

#include "agent/bounds.h"
#include "agent/wiring.h"
#include "base/async.h"
#include "net/mux.h"

namespace sandbar::agent {
namespace {

Task<Result<net::StreamPtr>> dial_either_loopback(net::Loop& loop, uint16_t port) {
  net::Address address{"127.0.0.1", port};
  auto v4 = co_await net::connect_to_ip(loop, address);
  if (v4) co_return std::move(v4);
  address.host = "::1";
  auto v6 = co_await net::connect_to_ip(loop, address);
  co_return std::move(v6 ? v6 : v4);
}

Task<Result<net::StreamPtr>> dial_localhost(net::Loop& loop, uint16_t port) {
  return with_timeout(loop, kDialTime, fmt::format("connect to port {}", port),
                      dial_either_loopback(loop, port));
}

Task<> serve_mux_on(net::Loop& loop, net::Stream& in, net::Stream& out) {
  return net::serve_mux(loop, in, out, std::bind_front(dial_localhost, std::ref(loop)));
}

Task<> serve_mux_forever(net::Loop& loop, net::StreamPtr in, net::StreamPtr out) {
  for (;;) {
    co_await serve_mux_on(loop, *in, *out);
    // A pipe without a writer is always readable, so the next one cannot be waited for.
    co_await sleep_for(loop, 100ms);
  }
}

Result<net::StreamPtr> take_over(net::Loop& loop, int fd, int replacement) {
  TRY_ASSIGN(Fd copy, duplicate(fd));
  if (::dup2(replacement, fd) < 0) return os_fail("replace descriptor {}", fd);
  auto stream = net::stream_of(loop, std::move(copy));
  if (!stream) return stream.error().within("--mux-stdio needs pipes or a socket");
  return stream;
}

}  // namespace

Task<Result<>> serve_tunnel(net::Loop& loop, net::Exchange& exchange) {
  const std::string& target = exchange.request().target;
  const auto [host, port_text] = cut(target, ':');
  const uint16_t port = parse_number<uint16_t>(port_text).value_or(0);
  if (host != "localhost" || port == 0) {
    co_return fail(Code::kInvalid, "CONNECT takes localhost:<port>, not {}", quote(target));
  }
  CO_TRY_ASSIGN(const net::StreamPtr service, co_await dial_localhost(loop, port));
  CO_TRY_ASSIGN(net::Stream* const client, co_await exchange.upgrade(200, net::Headers()));
  co_await net::relay(loop, *client, *service);
  co_return {};
}

Task<Result<>> serve_mux_upgrade(net::Loop& loop, net::Exchange& exchange) {
  if (!exchange.request().headers.lists("Upgrade", net::kMuxProtocol)) {
    co_return fail(Code::kInvalid, "/mux needs the header Upgrade: {}", net::kMuxProtocol);
  }
  net::Headers headers;
  headers.add("Upgrade", net::kMuxProtocol);
  CO_TRY_ASSIGN(net::Stream* const host, co_await exchange.upgrade(101, std::move(headers)));
  co_await serve_mux_on(loop, *host, *host);
  co_return {};
}

Result<Task<>> serve_mux_stdio(net::Loop& loop) {
  TRY_ASSIGN(const Fd nothing, open_file("/dev/null", O_RDONLY));
  TRY_ASSIGN(auto in, take_over(loop, STDIN_FILENO, nothing.get()));
  TRY_ASSIGN(auto out, take_over(loop, STDOUT_FILENO, STDERR_FILENO));
  return serve_mux_forever(loop, std::move(in), std::move(out));
}

}  // namespace sandbar::agent

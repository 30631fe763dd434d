#include "gateway/gateway.h"

namespace sandbar::gateway {

Gateway::Gateway(Executor& executor, PodHost& host, net::ConnectionPool& connections,
                 const Limits& limits)
    : requests_("requests", limits.requests),
      carrier_(executor, host, connections, limits),
      e2b_(executor, carrier_) {}

Protocol* Gateway::protocol_of(const net::RequestHead& request) {
  if (e2b_.claims(request)) return &e2b_;
  for (const auto& protocol : others_) {
    if (protocol->claims(request)) return protocol.get();
  }
  return nullptr;
}

Task<> Gateway::serve(Protocol& protocol, net::Exchange& exchange) {
  const Result<Subscription> counted = requests_.enter();
  if (counted) co_return co_await protocol.serve(exchange);
  net::Response refusal = for_any_origin(net::error_response(503, counted.error().message));
  std::ignore = co_await exchange.respond(std::move(refusal));
}

}  // namespace sandbar::gateway

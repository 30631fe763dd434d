#pragma once

#include <memory>
#include <vector>

#include "gateway/carrier.h"
#include "gateway/e2b_protocol.h"

namespace sandbar::gateway {

// Carries requests to the ports of sandboxes. It must outlive the server that calls it.
class Gateway {
 public:
  Gateway(Executor& executor, PodHost& host, net::ConnectionPool& connections,
          const Limits& limits);

  // More sandboxes for E2B's ways of naming one. The first source that knows an id decides.
  void add(std::unique_ptr<Routes> routes) { e2b_.add(std::move(routes)); }
  // It is asked only about requests that name no sandbox in E2B's ways.
  void add(std::unique_ptr<Protocol> protocol) { others_.push_back(std::move(protocol)); }
  Carrier& carrier() { return carrier_; }

  // Null if the request is not meant for a sandbox.
  [[nodiscard]] Protocol* protocol_of(const net::RequestHead& request);
  Task<> serve(Protocol& protocol, net::Exchange& exchange);

 private:
  Breaker requests_;
  Carrier carrier_;
  E2bProtocol e2b_;
  std::vector<std::unique_ptr<Protocol>> others_;
};

}  // namespace sandbar::gateway

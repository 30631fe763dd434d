#pragma once

#include <optional>

#include "gateway/carrier.h"
#include "gateway/protocol.h"
#include "gateway/routes.h"
#include "gateway/signer_search.h"

namespace sandbar::gateway {

// SDKs that run in a browser must be able to read the gateway's own answers.
net::Response for_any_origin(net::Response response);

// E2B's and OpenKruise's hosts, paths, headers and tokens.
class E2bProtocol final : public Protocol {
 public:
  E2bProtocol(Executor& executor, Carrier& carrier) : executor_(executor), carrier_(carrier) {}

  void add(std::unique_ptr<Routes> routes) { routes_.add(std::move(routes)); }
  [[nodiscard]] bool claims(const net::RequestHead& request) const override;
  Task<> serve(net::Exchange& exchange) override;

 private:
  // Gives the gateway's own answer, or nothing if the sandbox's has been passed on.
  Task<std::optional<net::Response>> handle(net::Exchange& exchange);
  Task<Result<RoutePtr>> find_signer(const net::RequestHead& request);

  Executor& executor_;
  Carrier& carrier_;
  AllRoutes routes_;
  SignerSearch signers_{routes_};
};

}  // namespace sandbar::gateway

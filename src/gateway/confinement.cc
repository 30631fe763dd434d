#include "gateway/confinement.h"

#include "gateway/destination.h"
#include "gateway/wrapped_exchange.h"

namespace sandbar::gateway {
namespace {

// Without allow-same-origin a page has an origin of its own, and so no storage, cookies, service
// workers or other windows of the host's. A policy that the sandbox adds can only take more away.
constexpr std::string_view kOwnOriginPolicy =
    "sandbox allow-scripts allow-forms allow-modals allow-popups allow-popups-to-escape-sandbox "
    "allow-downloads allow-pointer-lock";

class ConfinedExchange final : public WrappedExchange {
 public:
  using WrappedExchange::WrappedExchange;

  Task<Result<>> start(int status, net::Headers headers, std::optional<uint64_t> length) override {
    // Each of these speaks for the whole origin.
    for (const std::string_view name :
         {"Alt-Svc", "Clear-Site-Data", "NEL", "Report-To", "Service-Worker-Allowed"}) {
      headers.erase(name);
    }
    headers.add("Content-Security-Policy", kOwnOriginPolicy);
    // A request that is routed by headers may have any URL, and its answer would stand in a cache
    // for what we serve there.
    if (!request().path().starts_with(kPathPrefix)) headers.set("Cache-Control", "no-store");
    return WrappedExchange::start(status, std::move(headers), length);
  }
};

}  // namespace

Task<> serve_confined(Gateway& gateway, Protocol& protocol, net::Exchange& exchange) {
  if (is_for_sandboxes_host(exchange.request()))
    co_return co_await gateway.serve(protocol, exchange);
  ConfinedExchange confined(exchange);
  co_await gateway.serve(protocol, confined);
}

}  // namespace sandbar::gateway

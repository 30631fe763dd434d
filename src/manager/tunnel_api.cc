#include "manager/tunnel_api.h"

#include "base/async.h"
#include "base/envd.h"
#include "base/task_protocol.h"
#include "manager/own_sandboxes.h"
#include "objects/kruise.h"

namespace sandbar::manager {
namespace {

Task<Result<>> relay_tunnel(Executor& executor, net::Stream& client, net::Stream& service) {
  co_await net::relay(executor, client, service);
  co_return Result<>();
}

}  // namespace

TunnelApi::TunnelApi(const Context& context, kruise::Directory& directory, Router& router)
    : context_(context), router_(router), directory_(directory) {
  router.add({"GET", "/sandbar/v1/sandboxes/*/ports/*", Access::kKey,
              std::bind_front(&TunnelApi::open, this)});
}

Task<Result<>> TunnelApi::until_revoked(const Request& request) {
  for (;;) {
    co_await sleep_for(context_.executor, kKeyCheckInterval);
    const auto known = co_await router_.keys().identify(request.head().headers.get("X-API-Key"));
    if (known.failed_with(Code::kUnauthenticated)) co_return Result<>();
  }
}

Task<Reply> TunnelApi::open(Request& request) {
  const uint16_t port = parse_number<uint16_t>(request.arguments.at(1)).value_or(0);
  if (port == 0) co_return fail(Code::kInvalid, "{} is no port", quote(request.arguments.at(1)));
  // The gateway has checks of its own for these two.
  if (port == envd::kPort || port == task_protocol::kPort) {
    co_return fail(Code::kForbidden, "port {} is the agent's: reach it through the gateway", port);
  }
  if (!request.head().headers.lists("Upgrade", kProtocol)) {
    co_return fail(Code::kInvalid, "this route needs the header Upgrade: {}", kProtocol);
  }
  CO_TRY_ASSIGN(const ObjectPtr sandbox, co_await find_own(directory_, request));
  const kruise::State state = kruise::state_of(*sandbox, context_.executor.now());
  if (state == kruise::State::kPaused) co_return fail(Code::kConflict, "the sandbox is paused");
  if (state != kruise::State::kRunning) co_return no_such_sandbox(request.arguments.at(0));
  CO_TRY_ASSIGN(const Subscription counted, tunnels_.enter(request.principal.team));
  const Result<net::StreamPtr> service =
      co_await with_timeout(context_.executor, kDialTime, "connect",
                            context_.pods.dial(pod_address_of(*sandbox, context_.vault), port));
  if (service.failed_with(Code::kRefused)) {
    co_return refusal(request, 502, fmt::format("nothing listens on the sandbox's port {}", port));
  }
  CO_TRY(service);
  net::Headers headers;
  headers.add("Upgrade", kProtocol);
  if (const auto client = co_await request.exchange.upgrade(101, std::move(headers))) {
    router_.announce(request, 101);
    std::ignore =
        co_await first_of(context_.executor, relay_tunnel(context_.executor, **client, **service),
                          until_revoked(request));
  }
  co_return net::Response{.status = 0};
}

}  // namespace sandbar::manager

#include "cli/front.h"

#include "cli/front_parts.h"
#include "manager/object_api.h"

namespace sandbar::cli {

struct Front::Parts {
  Parts(const Context& given_context, FrontOptions given_options)
      : context(given_context),
        options(std::move(given_options)),
        keys(options.api.admin_key),
        router(context.executor, keys),
        gateway(context.executor, context.pods, context.connections, options.limits) {}
  ~Parts() {
    while (!kept.empty()) kept.pop_back();  // A part may use those made before it.
  }

  Context context;
  FrontOptions options;
  std::vector<std::shared_ptr<void>> kept;
  manager::KeyRing keys;
  manager::Router router;
  gateway::Gateway gateway;
  bool started = false;
};

namespace {

Task<> refuse_with(net::Exchange& exchange, int status, std::string_view message) {
  std::ignore =
      co_await exchange.respond(gateway::for_any_origin(net::error_response(status, message)));
}

}  // namespace

Front::Front(const Context& context, const FrontOptions& options)
    : parts_(std::make_unique<Parts>(context, options)) {
  const FrontSite site{parts_->context, parts_->options, parts_->gateway,
                       options.serves_api ? &parts_->router : nullptr, parts_->kept};
  if (options.dialects.contains("kruise")) add_kruise_front(site);
  if (options.dialects.contains("opensandbox")) add_opensandbox_front(site);
  if (options.dialects.contains("agentsandbox")) add_agentsandbox_front(site);
  if (options.serves_api && options.serves_objects) {
    site.keep<manager::ObjectApi>(context.executor, context.caches.store(), parts_->router);
  }
}

Front::~Front() = default;

manager::Router& Front::router() { return parts_->router; }

void Front::start() { parts_->started = true; }

Task<> Front::serve(net::Exchange& exchange) {
  if (!parts_->started) return refuse_with(exchange, 503, "the server is still reading its state");
  if (gateway::Protocol* protocol = parts_->gateway.protocol_of(exchange.request())) {
    return parts_->gateway.serve(*protocol, exchange);
  }
  if (parts_->options.serves_api) return parts_->router.serve(exchange);
  return refuse_with(exchange, 400,
                     "the request names no sandbox, and this gateway does not serve the API");
}

}  // namespace sandbar::cli

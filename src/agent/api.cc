#include "agent/api.h"

#include <malloc.h>

#include <algorithm>

#include "agent/bounds.h"
#include "agent/reply.h"
#include "agent/transfer.h"
#include "agent/tunnel.h"
#include "base/state_protocol.h"

namespace sandbar::agent {
namespace {

Error no_such_route(const net::RequestHead& request) {
  return fail(Code::kUnsupported, "the agent does not serve {} {}", request.method,
              quote(request.path()));
}

}  // namespace

Api::Api(net::Loop& loop, Reaper& reaper, Settings& settings)
    : loop_(loop),
      settings_(settings),
      state_(loop),
      processes_(loop, state_.running_time(), reaper, settings),
      filesystem_(loop, settings),
      runtime_(loop, reaper, settings),
      methods_(processes_.methods()) {
  std::ranges::move(filesystem_.methods(), std::back_inserter(methods_));
}

Task<> Api::handle(net::Exchange& exchange) {
  const Result<> answered = co_await route(exchange);
  if (!answered) co_await refuse(exchange, answered.error());
  trim_memory_soon();
}

Task<Result<>> Api::route(net::Exchange& exchange) {
  const net::RequestHead& request = exchange.request();
  const std::string_view path = request.path();
  if (settings_.ended() && path != "/init") {
    // As a gateway says it, since the SDKs match on these words.
    co_await reply(exchange, 502, R"({"code":502,"message":"The sandbox was not found"})");
    co_return {};
  }
  if (path == "/health") {
    co_await reply(exchange, 204);
    co_return {};
  }
  if (path.starts_with(state_protocol::kLivePrefix))
    co_return co_await state_.serve_probe(exchange);
  if (request.method == "CONNECT" || path == "/init" || path == "/mux" ||
      StateRoutes::claims(path)) {
    co_return co_await route_host(exchange);
  }
  if (runtime_.claims(request)) {
    CO_TRY(co_await state_.admit_client());
    co_return co_await runtime_.serve(exchange);
  }
  if (request.method == "OPTIONS" && settings_.initialized()) {
    co_await answer_preflight(exchange);
    co_return {};
  }
  if (path == "/files") co_return co_await route_files(exchange);
  CO_TRY(settings_.admit(request));
  CO_TRY(co_await state_.admit_client());
  const auto method = std::ranges::find(methods_, path, &Method::path);
  if (request.method == "POST" && method != methods_.end()) {
    co_await serve_rpc(state_.running_time(), exchange, *method);
  } else if (request.method == "GET" && path == "/envs") {
    co_await reply(exchange, 200, to_json(json_of(settings_.variables())));
  } else {
    co_return no_such_route(request);
  }
  co_return {};
}

Task<Result<>> Api::route_host(net::Exchange& exchange) {
  const net::RequestHead& request = exchange.request();
  CO_TRY(settings_.admit_host(request));
  if (request.method == "CONNECT") co_return co_await serve_tunnel(loop_, exchange);
  if (request.path() == "/mux") co_return co_await serve_mux_upgrade(loop_, exchange);
  if (StateRoutes::claims(request.path())) co_return co_await state_.serve(exchange);
  if (request.method != "POST") co_return no_such_route(request);
  CO_TRY_ASSIGN(const std::string body, co_await exchange.read_body(kMaxMessageBytes));
  CO_TRY(settings_.init(body));
  co_await reply(exchange, 204);
  co_return {};
}

Task<Result<>> Api::route_files(net::Exchange& exchange) {
  const net::RequestHead& request = exchange.request();
  CO_TRY(settings_.admit_signed(request, loop_.now()));
  CO_TRY(co_await state_.admit_client());
  CO_TRY_ASSIGN(const Caller caller, settings_.caller(request.parameter("username").value_or("")));
  if (request.method == "POST") co_return co_await upload(loop_, exchange, caller);
  if (request.method != "GET" && request.method != "HEAD") co_return no_such_route(request);
  co_return co_await download(loop_, exchange, caller);
}

// A machine holds thousands of agents, most of them idle.
void Api::trim_memory_soon() {
  if (trim_) return;
  trim_ = loop_.call_after(1s, [this] {
    trim_.reset();
    ::malloc_trim(0);
  });
}

}  // namespace sandbar::agent

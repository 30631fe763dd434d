#include "agent/api.h"

#include <malloc.h>

#include <algorithm>

#include "agent/bounds.h"
#include "agent/reply.h"
#include "agent/transfer.h"
#include "agent/tunnel.h"
#include "agent/unpack.h"
#include "agent/volume_service.h"
#include "base/history_protocol.h"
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
      journal_(loop),
      sampler_(loop, [] { return measure_usage(""); }),
      serves_volume_(serves_volume(settings)),
      processes_(loop, state_.running_time(), reaper, settings, journal_),
      filesystem_(loop, settings),
      runtime_(loop, reaper, settings),
      template_(loop, reaper, settings),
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
  settings_.look_for_identity();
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
  if (serves_volume_ && path != "/init") {
    CO_TRY(settings_.admit(request));
    co_return co_await serve_volume(loop_, exchange);
  }
  if (path == history_protocol::kSamplesPath || path == history_protocol::kJournalPath) {
    co_return co_await route_history(exchange);
  }
  if (!serves_volume_) sampler_.stir();
  if (request.method == "CONNECT" || path == "/init" || path == "/mux" ||
      StateRoutes::claims(path)) {
    co_return co_await route_host(exchange);
  }
  if (runtime_.claims(request)) {
    CO_TRY(co_await state_.admit_client());
    co_return co_await runtime_.serve(exchange);
  }
  if (path == template_protocol::kPath || path == template_protocol::kUnpackPath) {
    CO_TRY(settings_.admit_host(request));
    if (request.method != "POST") co_return no_such_route(request);
    if (path == template_protocol::kPath) co_return co_await template_.serve(exchange);
    co_return co_await serve_unpack(loop_, exchange, settings_);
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
  const std::string last_token = settings_.token();
  CO_TRY(settings_.init(body));
  // A clone, or a pool's member, has a new owner.
  if (settings_.token() != last_token) {
    journal_.forget();
    sampler_.forget();
  }
  co_await reply(exchange, 204);
  co_return {};
}

Task<Result<>> Api::route_files(net::Exchange& exchange) {
  const net::RequestHead& request = exchange.request();
  CO_TRY(settings_.admit_signed(request, loop_.now()));
  CO_TRY(co_await state_.admit_client());
  CO_TRY_ASSIGN(const Caller caller, settings_.caller(request.parameter("username").value_or("")));
  const bool writing = request.method == "POST";
  if (!writing && request.method != "GET" && request.method != "HEAD") {
    co_return no_such_route(request);
  }
  Task<Result<>> transfer =
      writing ? upload(loop_, exchange, caller) : download(loop_, exchange, caller);
  StringMap fields{{"path", request.parameter("path").value_or("")}, {"user", caller.account.name}};
  const Result<> done = co_await transfer;
  if (!done) fields["status"] = std::to_string(http_status(done.error().code));
  journal_.note(done ? "info" : "warn", "files",
                fmt::format("{} {}", writing ? "Upload" : "Download", done ? "ended" : "failed"),
                std::move(fields));
  co_return done;
}

Task<Result<>> Api::route_history(net::Exchange& exchange) {
  const net::RequestHead& request = exchange.request();
  CO_TRY(settings_.admit_host(request));
  std::string report = request.path() == history_protocol::kJournalPath
                           ? journal_.report()
                           : sampler_.report(request.target.ends_with("?last"));
  co_await reply(exchange, 200, std::move(report));
  co_return {};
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

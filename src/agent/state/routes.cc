#include "agent/state/routes.h"

#include "agent/bounds.h"
#include "agent/reply.h"
#include "agent/state/restorer.h"
#include "agent/state/saver.h"
#include "agent/waits.h"
#include "base/state_protocol.h"

namespace sandbar::agent {
namespace {

constexpr size_t kMostNamedRunners = 16;

Task<Result<>> send_changes(Executor& executor, net::Exchange& exchange, std::string_view piece) {
  return with_timeout(executor, kHostSilenceTime, "send the changes", exchange.write(piece));
}

}  // namespace

bool StateRoutes::claims(std::string_view path) {
  return path == state_protocol::kStatusPath || path == state_protocol::kFreezePath ||
         path == state_protocol::kThawPath || path == state_protocol::kChangesPath;
}

Task<Result<>> StateRoutes::serve(net::Exchange& exchange) {
  const std::string_view method = exchange.request().method;
  const std::string_view path = exchange.request().path();
  if (path == state_protocol::kChangesPath && method == "GET") co_return co_await save(exchange);
  if (path == state_protocol::kChangesPath && method == "PUT") {
    CO_TRY(co_await restore(exchange));
  } else if (path == state_protocol::kFreezePath && method == "POST") {
    CO_TRY_ASSIGN(pause_, co_await freezer_.hold());
  } else if (path == state_protocol::kThawPath && method == "POST") {
    pause_.reset();
    co_await freezer_.until_settled();
  } else if (path != state_protocol::kStatusPath || method != "GET") {
    co_return fail(Code::kUnsupported, "the agent does not serve {} {}", method, path);
  }
  co_await reply(exchange, 200, status());
  co_return Result<>();
}

std::string StateRoutes::status() const {
  JsonArray running;
  for (const auto& [pid, name] : freezer_.standstill().beyond_reach()) {
    if (running.size() < kMostNamedRunners) running.emplace_back(fmt::format("{} {}", pid, name));
  }
  return to_json(JsonObject{{"frozen", pause_.has_value()},
                            {"stillRunning", running},
                            {"restored", restored_ ? begun_ : ""}});
}

Task<Result<>> StateRoutes::save(net::Exchange& exchange) {
  while (restoring_) co_await restore_ended_.wait();
  if (!begun_.empty() && !restored_) {
    co_return fail(Code::kConflict, "the container holds only part of checkpoint {}",
                   quote(begun_));
  }
  CO_TRY_ASSIGN(const Subscription held, co_await freezer_.hold());
  net::Headers headers;
  headers.add(state_protocol::kFormatHeader, std::to_string(state_protocol::kFormat));
  if (!co_await exchange.start(200, std::move(headers), std::nullopt)) co_return Result<>();
  ChangeSink sink = std::bind_front(send_changes, std::ref(executor_), std::ref(exchange));
  const Result<> sent = co_await save_changes(executor_, index_, std::move(sink));
  // The sandbox runs again when the host hangs up, as it also does by crashing.
  if (sent) {
    co_await either(executor_, exchange.disconnected(), sleep_for(executor_, kHostSilenceTime));
  }
  co_return Result<>();
}

Task<Result<>> StateRoutes::restore(net::Exchange& exchange) {
  const net::RequestHead& request = exchange.request();
  const std::string id = request.parameter("id").value_or("");
  if (id.empty()) co_return fail(Code::kInvalid, "the checkpoint's id is required");
  const std::string_view format = request.headers.get(state_protocol::kFormatHeader);
  if (parse_number<int>(format) != state_protocol::kFormat) {
    co_return fail(Code::kUnsupported, "the pod's agent reads changes of format {}, not {}",
                   state_protocol::kFormat, quote(format));
  }
  while (restoring_) co_await restore_ended_.wait();
  // What the first has deleted from the image, a second could not bring back.
  if (!begun_.empty() && begun_ != id) {
    co_return fail(Code::kConflict, "the container already holds checkpoint {}", quote(begun_));
  }
  if (restored_) co_return Result<>();
  restoring_ = true;
  const Subscription ended([this] {
    restoring_ = false;
    restore_ended_.notify();
  });
  CO_TRY_ASSIGN(const Subscription held, co_await freezer_.hold());
  index_.note_use(executor_.now());
  begun_ = id;
  const bool same_image = request.parameter("otherImage") != "true";
  CO_TRY(co_await restore_changes(executor_, exchange, same_image));
  restored_ = true;
  co_return Result<>();
}

Task<Result<>> StateRoutes::serve_probe(net::Exchange& exchange) {
  const net::RequestHead& request = exchange.request();
  net::Response response;
  if (freezer_.running()) {
    // The kubelet follows a redirect to another port of the same host.
    const auto [scheme, rest] =
        cut(std::string_view(request.target).substr(state_protocol::kLivePrefix.size()), '/');
    const auto [port, path] = cut(rest, '/');
    auto address = net::Address::parse(request.headers.get("Host"));
    const auto number = parse_number<uint16_t>(port);
    if (!address || !number || (scheme != "http" && scheme != "https")) {
      co_return fail(Code::kInvalid, "a probe names a scheme and a port, and has a Host");
    }
    address->port = *number;
    response.status = 307;
    response.headers.add("Location", fmt::format("{}://{}/{}", scheme, address->to_string(), path));
  }
  co_await reply(exchange, std::move(response));
  co_return Result<>();
}

Task<Result<>> StateRoutes::admit_client() {
  index_.note_use(executor_.now());
  if (freezer_.running()) co_return Result<>();
  const Result<> thawed =
      co_await with_timeout(executor_, kFrozenWaitTime, "wait", freezer_.until_running());
  if (!thawed) co_return fail(Code::kUnavailable, "the sandbox is frozen");
  co_return Result<>();
}

}  // namespace sandbar::agent

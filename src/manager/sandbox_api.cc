#include "manager/sandbox_api.h"

#include "controllers/agent.h"
#include "controllers/kruise/blueprint.h"
#include "manager/own_sandboxes.h"
#include "manager/pause_fields.h"
#include "net/http_client.h"
#include "objects/kruise.h"
#include "objects/kruise_changes.h"
#include "objects/patch.h"

namespace sandbar::manager {
namespace {

constexpr Duration kFarewellTime = 1s;
constexpr int kMostConflicts = 8;
constexpr int64_t kLongestRefreshSeconds = 3600;
constexpr Duration kBrowserTime = 10s;
constexpr size_t kMostBrowserReplyBytes = size_t{16} << 10U;

Task<Reply> show_sdk_key(Request& request) {
  const std::string_view key = request.head().headers.get("X-API-Key");
  const bool fits = key.size() > 4 && key.starts_with("e2b_") &&
                    key.find_first_not_of("0123456789abcdef", 4) == std::string_view::npos;
  co_return net::json_response(200,
                               JsonObject{{"key", fits ? std::string(key) : sdk_form_of(key)}});
}

Task<Result<Json>> ask_browser(PodHost& host, PodAddress pod, uint16_t port) {
  CO_TRY_ASSIGN(const net::StreamPtr stream, co_await host.dial(std::move(pod), port));
  net::RequestHead request{.method = "GET", .target = "/json/version"};
  CO_TRY_ASSIGN(const net::Response reply,
                co_await net::round_trip(*stream, std::move(request), "", kMostBrowserReplyBytes));
  co_return parse_json(reply.body);
}

}  // namespace

SandboxApi::SandboxApi(const Context& context, const Options& options, kruise::Directory& directory,
                       kruise::Allocator& allocator, const RoomCheck& has_room, Router& router)
    : context_(context),
      options_(options),
      directory_(directory),
      has_room_(has_room),
      sandboxes_(context.caches.of(kinds::sandbox())),
      views_(context, options),
      lists_(context, options, directory, router),
      pauses_(context, options, directory, router),
      templates_(context),
      creates_(context, options, templates_, allocator, has_room, router),
      volume_api_(context, creates_.volumes(), router),
      template_api_(context, templates_, router) {
  using std::bind_front;
  for (const bool v2 : {true, false}) {
    const std::string root = v2 ? "/v2/sandboxes" : "/sandboxes";
    router.add(
        {"POST", root + "/*/connect", Access::kKey, bind_front(&SandboxApi::connect, this, v2)});
  }
  router.add({"GET", "/sandboxes/*", Access::kKey, bind_front(&SandboxApi::get, this)});
  router.add({"DELETE", "/sandboxes/*", Access::kKey,
              bind_front(&SandboxApi::kill, this, kMostConflicts)});
  router.add(
      {"POST", "/sandboxes/*/timeout", Access::kKey, bind_front(&SandboxApi::set_timeout, this)});
  router.add(
      {"POST", "/sandboxes/*/refreshes", Access::kKey, bind_front(&SandboxApi::refresh, this)});
  router.add({"GET", "/browser/*/json/version", Access::kKey,
              bind_front(&SandboxApi::describe_browser, this)});
  router.add({"GET", "/api-keys/compatible", Access::kKey, show_sdk_key});
  router.add({"GET", "/health", Access::kOpen, bind_front(&SandboxApi::health, this)});
}

Task<Reply> SandboxApi::health(Request& /*request*/) {
  // This route needs no key, so it keeps the details to itself.
  if (!has_room_()) co_return fail(Code::kUnavailable, "no sandbox can be made: the disk is full");
  co_return net::json_response(200, JsonObject{{"status", "ok"}});
}

Task<Result<ObjectPtr>> SandboxApi::find_running(const Request& request) {
  CO_TRY_ASSIGN(ObjectPtr sandbox, co_await find_own(directory_, request));
  if (kruise::state_of(*sandbox, context_.executor.now()) != kruise::State::kRunning) {
    co_return no_such_sandbox(request.arguments.at(0));
  }
  co_return sandbox;
}

Task<Reply> SandboxApi::get(Request& request) {
  CO_TRY_ASSIGN(const ObjectPtr sandbox, co_await find_own(directory_, request));
  if (!kruise::is_alive(*sandbox, context_.executor.now()))
    co_return no_such_sandbox(request.arguments.at(0));
  co_return views_.reply(200, views_.detail(*sandbox, request.manner), request);
}

Task<Reply> SandboxApi::kill(int tries, Request& request) {
  CO_TRY_ASSIGN(const ObjectPtr sandbox, co_await find_own(directory_, request));
  const bool ended = kruise::state_of(*sandbox, context_.executor.now()) == kruise::State::kDead;
  // One that has ended is cleared away too, though to an E2B client it was gone already.
  if (sandbox->annotation(kruise::kRecyclableAnnotation) != "true" ||
      (ended && !kruise::is_being_recycled(*sandbox))) {
    CO_TRY(co_await sandboxes_.remove(sandbox));
  } else if (!ended) {
    Json patch;
    place(patch, {"metadata", "annotations", kruise::kRecycleAnnotation}) = "true";
    // So that a repeat, seen through a stale cache, cannot end the next owner's sandbox.
    place(patch, {"metadata", "resourceVersion"}) = std::to_string(sandbox->version());
    const Result<ObjectPtr> marked = co_await sandboxes_.patch(sandbox->key(), std::move(patch));
    if (marked.failed_with(Code::kConflict) && tries > 1) {
      CO_TRY(co_await sandboxes_.refresh(sandbox->key()));
      co_return co_await kill(tries - 1, request);
    }
    CO_TRY(marked);
  }
  if (!ended && !kruise::is_paused(*sandbox) && directory_.replicated() &&
      !kruise::lacks_own_agent(*sandbox)) {
    // Gateways keep its route until their watches tell them, and its pod may run for longer still.
    Json farewell = JsonObject{{"ended", true}};
    std::ignore = co_await with_timeout(
        context_.executor, kFarewellTime, "",
        init_agent(context_, pod_address_of(*sandbox, context_.vault), std::move(farewell)));
  }
  if (ended && request.manner == Manner::kE2b) co_return no_such_sandbox(request.arguments.at(0));
  co_return net::Response{.status = 204};
}

Task<Reply> SandboxApi::connect(bool v2, Request& request) {
  const auto fallback = v2 ? std::optional<Duration>(300s) : std::nullopt;
  const Result<ObjectPtr> running = co_await move_deadline(request, fallback, false);
  if (running.failed_with(Code::kNotFound)) co_return co_await pauses_.connect(request, fallback);
  CO_TRY(running);
  co_return views_.reply(200, views_.connection(**running, request.manner), request);
}

Task<Reply> SandboxApi::refresh(Request& request) {
  CO_TRY(conform_state_request(request.body, "refresh"));
  const int64_t seconds = JsonView(request.body)["duration"].integer();
  if (seconds < 0 || seconds > kLongestRefreshSeconds) {
    co_return fail(Code::kInvalid, "duration: must be from 0 to {}", kLongestRefreshSeconds);
  }
  request.body = JsonObject();
  const std::optional<Duration> timeout = std::max<Duration>(std::chrono::seconds(seconds), 15s);
  CO_TRY(co_await move_deadline(request, timeout, false));
  co_return net::Response{.status = 204};
}

Task<Reply> SandboxApi::set_timeout(Request& request) {
  const Result<ObjectPtr> moved = co_await move_deadline(request, std::nullopt, true);
  if (moved) co_return net::Response{.status = 204};
  if (request.manner == Manner::kE2b || moved.failed_with(Code::kNotFound)) co_return moved.error();
  co_return refusal(request, 500, moved.error().message);
}

Task<Result<ObjectPtr>> SandboxApi::move_deadline(Request& request,
                                                  std::optional<Duration> fallback,
                                                  bool may_shorten) {
  const Rules rules{.manner = request.manner, .longest_timeout = options_.longest_timeout};
  CO_TRY_ASSIGN(const Duration timeout, read_timeout(request.body, rules, fallback));
  const Time deadline = context_.executor.now() + timeout;
  for (int attempt = 1;; ++attempt) {
    CO_TRY_ASSIGN(const ObjectPtr sandbox, co_await find_running(request));
    const Time present = kruise::deadline_of(*sandbox).value_or(Time::max());
    // Its pause has failed, and would be tried again under its user.
    const bool overdue = sandbox->spec()["paused"].flag();
    if (!overdue && !may_shorten && present >= deadline) co_return sandbox;
    // To OpenKruise, a sandbox with no end never gets one.
    if (request.manner == Manner::kKruise && present == Time::max()) co_return sandbox;
    Object changed = *sandbox;
    merge_patch(place(changed.json(), {"spec"}), kruise::deadline_patch(*sandbox, deadline));
    if (overdue) place(changed.json(), {"spec", "paused"}) = false;
    auto written = co_await sandboxes_.update(std::move(changed));
    if (!written.failed_with(Code::kConflict) || attempt == kMostConflicts) co_return written;
    CO_TRY(co_await sandboxes_.refresh(sandbox->key()));
  }
}

// Chrome's DevTools handshake, with an address that the client can reach.
Task<Reply> SandboxApi::describe_browser(Request& request) {
  const std::string given = request.head().parameter("cdpPort").value_or("9222");
  const uint16_t port = parse_number<uint16_t>(given).value_or(0);
  if (port == 0) co_return fail(Code::kInvalid, "cdpPort: must be a number from 1 to 65535");
  CO_TRY_ASSIGN(const ObjectPtr sandbox, co_await find_running(request));
  auto version = co_await with_timeout(
      context_.executor, kBrowserTime, "GET /json/version",
      ask_browser(context_.pods, pod_address_of(*sandbox, context_.vault), port));
  if (!version) {
    co_return refusal(request, 500,
                      fmt::format("ask the browser on port {}: {}", port, version.error().message));
  }
  const std::string theirs = JsonView(*version)["webSocketDebuggerUrl"].string();
  const std::string_view path = cut(cut(cut(theirs, '/').second, '/').second, '/').second;
  const std::string id = kruise::id_of(*sandbox);
  const std::string domain = views_.domain(request);
  place(*version, {"webSocketDebuggerUrl"}) =
      request.prefixed ? fmt::format("wss://{}/kruise/{}/{}/{}", domain, id, port, path)
                       : fmt::format("wss://{}-{}.{}/{}", port, id, domain, path);
  co_return net::json_response(200, *version);
}

}  // namespace sandbar::manager

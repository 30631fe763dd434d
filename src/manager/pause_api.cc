#include "manager/pause_api.h"

#include "base/envd.h"
#include "manager/own_sandboxes.h"
#include "manager/pause_fields.h"
#include "net/http_client.h"
#include "objects/kruise.h"

namespace sandbar::manager {
namespace {

constexpr std::string_view kRetentionHeader = "x-e2b-kruise-reserve-paused-sandbox-duration";
constexpr Duration kGuestHealthTime = 5s;
constexpr size_t kMostHealthReplyBytes = 4096;

Result<kruise::PauseOrder> read_pause_order(Request& request) {
  TRY(conform_state_request(request.body, "pause"));
  const JsonView memory = JsonView(request.body)["memory"];
  kruise::PauseOrder order{.levels = std::string(memory.flag(true) ? kLiveLevel : "filesystem"),
                           .cold = !memory.flag(true),
                           .retention = std::string(request.head().headers.get(kRetentionHeader))};
  // OpenKruise's clients expect a pause to work on any pod.
  if (!memory.present())
    order.levels = request.manner == Manner::kKruise ? "default,stop" : kDefaultLevel;
  if (const std::string_view named = request.head().headers.get(kLevelHeader); !named.empty()) {
    const std::optional<Keep> keep = keep_named(named);
    if (!keep) {
      return fail(Code::kInvalid, "{}: {} is not one of freeze, filesystem, memory, stop",
                  kLevelHeader, quote(named));
    }
    if (memory.present() && memory.flag() != (keep == Keep::kFreeze || keep == Keep::kMemory)) {
      return fail(Code::kInvalid, "{} and memory ask for different things", kLevelHeader);
    }
    order.levels = named;
  }
  if (!order.retention.empty()) {
    const Result<Duration> read = kruise::read_retention(order.retention);
    if (!read) return read.error().within(kRetentionHeader);
  }
  return order;
}

Task<Result<>> ask_for_health(PodHost& host, PodAddress pod) {
  CO_TRY_ASSIGN(const net::StreamPtr stream, co_await host.dial(std::move(pod), envd::kPort));
  net::RequestHead request{.method = "GET", .target = "/health"};
  CO_TRY_ASSIGN(const net::Response reply,
                co_await net::round_trip(*stream, std::move(request), "", kMostHealthReplyBytes));
  if (reply.status / 100 != 2) co_return fail(Code::kUnavailable, "it answers {}", reply.status);
  co_return Result<>();
}

bool is_still_pausing(const Object& sandbox) {
  const PauseStage stage = pause_stage_of(sandbox);
  return sandbox.spec()["paused"].flag() &&
         (stage == PauseStage::kFreezing || stage == PauseStage::kSaving);
}

}  // namespace

PauseApi::PauseApi(const Context& context, const Options& options, kruise::Directory& directory,
                   Router& router)
    : context_(context),
      options_(options),
      directory_(directory),
      views_(context, options),
      client_(context) {
  using std::bind_front;
  router.add({"POST", "/sandboxes/*/pause", Access::kKey, bind_front(&PauseApi::pause, this)});
  router.add({"POST", "/sandboxes/*/resume", Access::kKey, bind_front(&PauseApi::resume, this)});
  router.add({"PUT", "/sandboxes/*/paused-retention", Access::kKey,
              bind_front(&PauseApi::set_retention, this)});
}

Task<Result<ObjectPtr>> PauseApi::find_alive(const Request& request) {
  CO_TRY_ASSIGN(ObjectPtr sandbox, co_await find_own(directory_, request));
  if (kruise::is_alive(*sandbox, context_.executor.now())) co_return sandbox;
  co_return no_such_sandbox(request.arguments.at(0));
}

Task<Reply> PauseApi::pause(Request& request) {
  CO_TRY_ASSIGN(kruise::PauseOrder order, read_pause_order(request));
  CO_TRY_ASSIGN(const ObjectPtr sandbox, co_await find_alive(request));
  if (JsonView(request.body)["requireHealthyGuest"].flag() && !kruise::is_paused(*sandbox)) {
    const Result<> healthy = co_await with_timeout(
        context_.executor, kGuestHealthTime, "GET /health",
        ask_for_health(context_.pods, pod_address_of(*sandbox, context_.vault)));
    if (!healthy) {
      co_return fail(Code::kUnavailable, "the sandbox's agent is not healthy: {}",
                     healthy.error().message);
    }
  }
  const Result<ObjectPtr> paused = co_await client_.pause(sandbox, std::move(order));
  net::Response response{.status = 204};
  if (paused.failed_with(Code::kAlreadyExists) && request.manner == Manner::kKruise)
    co_return response;
  if (!paused) co_return as_refusal(paused.error());
  if (pause_stage_of(**paused) != PauseStage::kAwake) {
    response.headers.set(kLevelHeader, name_of(PauseRecord::of(**paused).kept));
  }
  co_return response;
}

Task<Result<ObjectPtr>> PauseApi::wake(const Request& request, ObjectPtr sandbox,
                                       std::optional<Duration> fallback) {
  Json body = request.body;
  kruise::ResumeOrder order{.cold = !JsonView(body)["memory"].flag(true)};
  if (const JsonView again = JsonView(body)["autoPause"]; again.present()) {
    order.auto_pause = again.flag();
    erase(body, {"autoPause"});
  }
  const Rules rules{.manner = request.manner, .longest_timeout = options_.longest_timeout};
  CO_TRY_ASSIGN(order.lifetime, read_timeout(std::move(body), rules, fallback));
  // With no time at all it would end as it woke.
  order.lifetime = std::max<Duration>(
      order.lifetime, request.manner == Manner::kKruise ? options_.shortest_resume : 1s);
  const Result<ObjectPtr> awake = co_await client_.resume(std::move(sandbox), order);
  if (!awake) co_return as_refusal(awake.error());
  co_return awake;
}

net::Response PauseApi::woken(const Request& request, const Object& before,
                              const Object& after) const {
  const PauseRecord record = PauseRecord::of(before);
  Keep had = record.stage == PauseStage::kAwake ? Keep::kFreeze : record.kept;
  if (had != Keep::kNothing && (record.memory_lost || !JsonView(request.body)["memory"].flag(true)))
    had = Keep::kFilesystem;
  Json view = views_.connection(after, request.manner);
  place(view, {"stateLevel"}) = name_of(had);
  net::Response response = views_.reply(201, std::move(view), request);
  response.headers.set(kLevelHeader, name_of(had));
  return response;
}

Task<Reply> PauseApi::connect(Request& request, std::optional<Duration> fallback) {
  CO_TRY_ASSIGN(const ObjectPtr sandbox, co_await find_alive(request));
  if (request.manner == Manner::kKruise && is_still_pausing(*sandbox)) {
    co_return fail(Code::kInvalid, "the sandbox is pausing: try again when it is paused");
  }
  CO_TRY_ASSIGN(const ObjectPtr awake, co_await wake(request, sandbox, fallback));
  co_return woken(request, *sandbox, *awake);
}

Task<Reply> PauseApi::resume(Request& request) {
  CO_TRY(conform_state_request(request.body, "resume"));
  CO_TRY_ASSIGN(const ObjectPtr sandbox, co_await find_alive(request));
  const bool as_kruise = request.manner == Manner::kKruise;
  const net::Response done{.status = 204};
  if (!kruise::is_paused(*sandbox)) {
    if (as_kruise) co_return done;
    co_return fail(Code::kConflict, "the sandbox is already running");
  }
  if (as_kruise && is_still_pausing(*sandbox))
    co_return fail(Code::kConflict, "the sandbox is pausing");
  const std::optional<Duration> fallback = as_kruise ? 300s : 15s;
  CO_TRY_ASSIGN(const ObjectPtr awake, co_await wake(request, sandbox, fallback));
  co_return as_kruise ? done : woken(request, *sandbox, *awake);
}

Task<Reply> PauseApi::set_retention(Request& request) {
  CO_TRY(conform_state_request(request.body, "retention"));
  CO_TRY_ASSIGN(std::string retention,
                read_retention_seconds(JsonView(request.body)["pausedRetentionSeconds"]));
  CO_TRY_ASSIGN(const ObjectPtr sandbox, co_await find_alive(request));
  CO_TRY(co_await client_.set_retention(sandbox, std::move(retention)));
  co_return net::Response{.status = 204};
}

}  // namespace sandbar::manager

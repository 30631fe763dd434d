#include "manager/history_api.h"

#include <algorithm>

#include "base/envd.h"
#include "base/history_protocol.h"
#include "controllers/kruise/blueprint.h"
#include "manager/history.h"
#include "manager/own_sandboxes.h"
#include "net/http_client.h"
#include "objects/kruise.h"

namespace sandbar::manager {
namespace {

constexpr size_t kMostReportBytes = size_t{1} << 20U;
constexpr size_t kMostLastSampleBytes = 1024;
constexpr int64_t kMostLogEntriesAsked = 1000;

Result<int64_t> count_parameter(const Request& request, std::string_view name, int64_t fallback) {
  const std::optional<std::string> given = request.head().parameter(name);
  if (!given) return fallback;
  const int64_t number = parse_number<int64_t>(*given).value_or(-1);
  if (number < 0) return fail(Code::kInvalid, "{}: must be a whole number, 0 or more", name);
  return number;
}

Result<> check_parameters(const Request& request, std::string_view known) {
  for (const auto& [name, value] : request.head().query()) {
    if (std::ranges::count(split(known, ' '), name) != 0) continue;
    return fail(Code::kInvalid, "{}: unknown parameter", quote(name));
  }
  return {};
}

struct HistoryQuery {
  int64_t from = 0;  // In Unix milliseconds.
  int64_t limit = 0;
  bool backward = false;
  int level = 0;
  std::string search;

  [[nodiscard]] bool selects(const LogEntry& entry) const {
    const int64_t time = entry.time.time_since_epoch() / 1ms;
    return (backward ? time <= from : time >= from) && entry.level >= level &&
           entry.message.find(search) != std::string::npos;
  }
};

Result<HistoryQuery> read_history_query(const Request& request, bool v2) {
  TRY(check_parameters(request, v2 ? "cursor limit direction level search" : "start limit"));
  const net::RequestHead& head = request.head();
  const std::string direction = head.parameter("direction").value_or("forward");
  if (direction != "forward" && direction != "backward") {
    return fail(Code::kInvalid, "direction: must be forward or backward");
  }
  const std::optional<int> level = log_level_named(head.parameter("level").value_or("debug"));
  if (!level) return fail(Code::kInvalid, "level: must be debug, info, warn or error");
  HistoryQuery query{.backward = direction == "backward",
                     .level = *level,
                     .search = head.parameter("search").value_or("")};
  TRY_ASSIGN(query.from,
             count_parameter(request, v2 ? "cursor" : "start", query.backward ? INT64_MAX : 0));
  TRY_ASSIGN(query.limit, count_parameter(request, "limit", kMostLogEntriesAsked));
  return query;
}

Task<Result<Json>> fetch_report(PodHost& host, PodAddress pod, std::string target) {
  const size_t limit = target.ends_with("?last") ? kMostLastSampleBytes : kMostReportBytes;
  net::RequestHead request{.method = "GET", .target = std::move(target)};
  request.headers.add(envd::kInitHeader, pod.agent_secret);
  CO_TRY_ASSIGN(const net::StreamPtr stream, co_await host.dial(std::move(pod), envd::kPort));
  CO_TRY_ASSIGN(const net::Response reply,
                co_await net::round_trip(*stream, std::move(request), "", limit));
  if (reply.status != 200) co_return fail(Code::kInternal, "it answered {}", reply.status);
  co_return parse_json(reply.body);
}

}  // namespace

HistoryApi::HistoryApi(const Context& context, kruise::Directory& directory, Router& router)
    : context_(context), directory_(directory) {
  using std::bind_front;
  router.add({"GET", "/sandboxes/*/metrics", Access::kKey, bind_front(&HistoryApi::metrics, this)});
  // Ahead of the route that would take "metrics" for an id.
  router.add({"GET", "/sandboxes/metrics", Access::kKey,
              bind_front(&HistoryApi::latest_metrics, this), false,
              [](const Request&) { return true; }});
  for (const bool v2 : {true, false}) {
    router.add({"GET", v2 ? "/v2/sandboxes/*/logs" : "/sandboxes/*/logs", Access::kKey,
                bind_front(&HistoryApi::logs, this, v2)});
  }
}

Task<Result<ObjectPtr>> HistoryApi::find_live(const Request& request) {
  CO_TRY_ASSIGN(ObjectPtr sandbox, co_await find_own(directory_, request));
  const kruise::State state = kruise::state_of(*sandbox, context_.executor.now());
  if (state == kruise::State::kDead || state == kruise::State::kCreating) {
    co_return no_such_sandbox(request.arguments.at(0));
  }
  co_return sandbox;
}

Task<Result<Json>> HistoryApi::ask_agent(ObjectPtr sandbox, std::string target) {
  if (kruise::state_of(*sandbox, context_.executor.now()) != kruise::State::kRunning) {
    co_return Json();
  }
  if (kruise::lacks_own_agent(*sandbox) || kruise::claimed_upstream(*sandbox)) {
    co_return fail(Code::kUnsupported, "metrics need Sandbar's agent, which this sandbox lacks");
  }
  Result<Json> report = co_await with_timeout(
      context_.executor, kReportTime, "wait for it",
      fetch_report(context_.pods, pod_address_of(*sandbox, context_.vault), std::move(target)));
  if (report) co_return report;
  // Whatever its own code was: the sandbox exists, and the request was sound.
  co_return fail(Code::kUnavailable, "ask the sandbox's agent: {}", report.error().message);
}

Task<Reply> HistoryApi::metrics(Request& request) {
  CO_TRY(check_parameters(request, "start end"));
  CO_TRY_ASSIGN(const int64_t start, count_parameter(request, "start", 0));
  CO_TRY_ASSIGN(const int64_t end, count_parameter(request, "end", INT64_MAX));
  if (start > end) co_return fail(Code::kInvalid, "start: must not be after end");
  CO_TRY_ASSIGN(const ObjectPtr sandbox, co_await find_live(request));
  CO_TRY_ASSIGN(const Subscription counted, reports_.enter(request.principal.team));
  CO_TRY_ASSIGN(const Json report,
                co_await ask_agent(sandbox, std::string(history_protocol::kSamplesPath)));
  JsonArray chosen;
  for (Json& metric : metrics_of(*sandbox, report, context_.executor.now())) {
    const int64_t time = JsonView(metric)["timestampUnix"].integer();
    if (time >= start && time <= end) chosen.push_back(std::move(metric));
  }
  co_return net::json_response(200, Json(std::move(chosen)));
}

Task<Reply> HistoryApi::latest_metrics(Request& request) {
  CO_TRY(check_parameters(request, "sandbox_ids"));
  std::set<std::string> ids;
  for (const auto& [name, list] : request.head().query()) {
    for (const std::string_view id : split(list, ',')) ids.emplace(id);
  }
  if (ids.empty() || ids.size() > kMostSandboxesAsked) {
    co_return fail(Code::kInvalid, "sandbox_ids: must list 1 to {} ids", kMostSandboxesAsked);
  }
  CO_TRY_ASSIGN(const Subscription counted, samples_.enter(request.principal.team, ids.size()));
  JsonObject metrics;
  Signal done(context_.executor);
  TaskGroup asking;
  for (const std::string& id : ids) asking.spawn(add_latest(request, id, metrics, done));
  while (asking.size() > 0) co_await done.wait();
  co_return net::json_response(200, JsonObject{{"sandboxes", std::move(metrics)}});
}

// A sandbox that is unknown, paused or silent is left out.
Task<> HistoryApi::add_latest(const Request& request, std::string id, JsonObject& metrics,
                              Signal& done) {
  const Subscription ending([&done] { done.notify(); });
  const Result<ObjectPtr> sandbox = co_await directory_.seek(id);
  if (!sandbox || !*sandbox || !is_askers(**sandbox, request)) co_return;
  const Result<Json> report =
      co_await ask_agent(*sandbox, fmt::format("{}?last", history_protocol::kSamplesPath));
  if (!report) co_return;
  const JsonArray latest = metrics_of(**sandbox, *report, context_.executor.now());
  if (!latest.empty()) metrics[id] = latest.back();
}

Task<Reply> HistoryApi::logs(bool v2, Request& request) {
  CO_TRY_ASSIGN(const HistoryQuery query, read_history_query(request, v2));
  CO_TRY_ASSIGN(const ObjectPtr sandbox, co_await find_live(request));
  CO_TRY_ASSIGN(const Subscription counted, reports_.enter(request.principal.team));
  const Result<Json> report =
      co_await ask_agent(sandbox, std::string(history_protocol::kJournalPath));
  if (!report && !report.failed_with(Code::kUnsupported)) co_return report.error();
  std::vector<LogEntry> entries =
      logs_of(*sandbox, report ? JsonView(*report) : JsonView(), context_.executor.now());
  if (query.backward) std::ranges::reverse(entries);
  JsonArray structured;
  JsonArray lines;
  for (const LogEntry& entry : entries) {
    if (std::ssize(structured) >= query.limit) break;
    if (!query.selects(entry)) continue;
    structured.emplace_back(entry.structured());
    if (!v2) lines.emplace_back(entry.as_line());
  }
  if (v2) co_return net::json_response(200, JsonObject{{"logs", std::move(structured)}});
  co_return net::json_response(
      200, JsonObject{{"logs", std::move(lines)}, {"logEntries", std::move(structured)}});
}

}  // namespace sandbar::manager

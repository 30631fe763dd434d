#include "manager/dashboard/dashboard_api.h"

#include <algorithm>

#include "base/async.h"
#include "manager/dashboard/pages.h"
#include "manager/own_sandboxes.h"

namespace sandbar::manager {
namespace {

Json event_row(Time time, bool warning, std::string_view source, std::string_view reason,
               JsonView message) {
  return JsonObject{{"time", unix_millis(time)},
                    {"warning", warning},
                    {"source", source},
                    {"reason", reason.substr(0, kLongestRowText)},
                    {"message", message.text().substr(0, kLongestRowMessage)}};
}

// Its conditions, and the Events of it and of its pod, which has its name. Newest first.
JsonArray event_rows(const Object& sandbox, const Listing& events, const JsonArray& unstored) {
  JsonArray rows;
  for (const JsonView condition : sandbox.status()["conditions"].items()) {
    const std::string_view reason = condition["reason"].text();
    const std::string what =
        fmt::format("{} is {}{}{}", condition["type"].text(), to_lower(condition["status"].text()),
                    reason.empty() ? "" : ": ", reason);
    rows.push_back(event_row(time_of(condition["lastTransitionTime"]).value_or(sandbox.created()),
                             reason.ends_with("Failed"), "Condition", what, condition["message"]));
  }
  for (const ObjectPtr& event : events.items) {
    const JsonView about = (*event)["involvedObject"];
    const Time time = time_of((*event)["lastTimestamp"]).value_or(event->created());
    const bool of_pod = about["kind"].text() == "Pod" && about["name"].text() == sandbox.name() &&
                        time >= sandbox.created();
    if (!of_pod && about["uid"].text() != sandbox.uid()) continue;
    rows.push_back(event_row(time, (*event)["type"].text() == "Warning", about["kind"].text(),
                             (*event)["reason"].text(), (*event)["message"]));
  }
  for (const JsonView event : unstored) {
    rows.push_back(event_row(time_of(event["lastTimestamp"]).value_or(sandbox.created()),
                             event["type"].text() == "Warning", sandbox["kind"].text(),
                             event["reason"].text(), event["message"]));
  }
  std::ranges::sort(rows, std::greater(), [](JsonView row) { return row["time"].integer(); });
  rows.resize(std::min(rows.size(), DashboardApi::kMostEvents));
  return rows;
}

}  // namespace

DashboardApi::DashboardApi(const Context& context,
                           const std::set<std::string, std::less<>>& dialects, Router& router)
    : context_(context), keys_(router.keys()), board_(context, dialects) {
  using std::bind_front;
  const std::string root = "/sandbar/v1/dashboard";
  router.add({"GET", root + "/feed", Access::kKey, bind_front(&DashboardApi::open_feed, this)});
  router.add(
      {"GET", root + "/events/*/*", Access::kKey, bind_front(&DashboardApi::list_events, this)});
  router.observe(bind_front(&Board::note_request, &board_));
  add_dashboard_pages(router);
}

Task<Reply> DashboardApi::open_feed(Request& request) {
  CO_TRY_ASSIGN(const Subscription counted, feeds_.enter(request.principal.team));
  net::Headers headers;
  headers.set("Content-Type", "application/x-ndjson");
  headers.set("Cache-Control", "no-store");
  headers.set("X-Accel-Buffering", "no");  // For an Ingress that is nginx.
  if (co_await request.exchange.start(200, std::move(headers), std::nullopt)) {
    std::ignore =
        co_await first_of(context_.executor, send_news(request), until_client_leaves(request));
  }
  co_return net::Response{.status = 0};
}

Task<Result<>> DashboardApi::send_news(Request& request) {
  Executor& executor = context_.executor;
  BoardFeed feed(board_, request);
  for (Time beat = executor.now();;) {
    const bool beats = executor.now() >= beat;
    if (beats) {
      CO_TRY(co_await keys_.identify(request.head().headers.get("X-API-Key")));
      beat = executor.now() + kHeartbeat;
    }
    JsonObject news = feed.take_news();
    const bool more = feed.has_rows();
    if (beats || !news.empty()) {
      news["more"] = more;
      news["now"] = unix_millis(executor.now());
      const std::string line = to_json(news) + "\n";
      CO_TRY(co_await with_timeout(executor, kWriteTime, "write", request.exchange.write(line)));
    }
    co_await sleep_for(executor, more ? 1ms : kNewsInterval);
  }
}

Task<Reply> DashboardApi::list_events(Request& request) {
  const Key key{request.arguments.at(0), request.arguments.at(1)};
  const std::optional<std::string> uid = request.head().parameter("uid");
  ObjectPtr sandbox;
  for (const Board::Source& source : board_.sources()) {
    const ObjectPtr found =
        source.shown.section == kSandboxesSection ? source.cache.find(key) : nullptr;
    if (found && is_askers(*found, request) && (!uid || found->uid() == *uid)) sandbox = found;
  }
  if (!sandbox) co_return no_such_sandbox(key.to_string());
  CO_TRY_ASSIGN(const Subscription counted, event_lists_.enter(request.principal.team));
  const ListOptions options{.ns = key.ns};
  CO_TRY_ASSIGN(const Listing events,
                co_await context_.caches.store().list(kinds::at("", "events"), options));
  co_return net::json_response(
      200, Json(event_rows(*sandbox, events, context_.events.about(sandbox->uid()))));
}

}  // namespace sandbar::manager

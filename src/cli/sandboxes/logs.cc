#include <set>

#include "base/printable.h"
#include "cli/commands.h"
#include "cli/console.h"
#include "cli/inspection_routes.h"
#include "cli/sandboxes/remote.h"

namespace sandbar::cli {
namespace {

constexpr Duration kJournalPollTime = 1s;
constexpr size_t kMostEntriesRemembered = 4096;

struct LogsOptions {
  std::string subject;
  std::string ns = "default";
  std::string container;
  std::string output;
  bool follow = false;
};

std::string line_of_entry(JsonView entry) {
  std::string line = fmt::format("{} {:5} {}", entry["timestamp"].text(), entry["level"].text(),
                                 entry["message"].text());
  for (const auto& [name, value] : entry["fields"].string_map()) {
    if (name != "logger") line += fmt::format(" {}={}", name, quote(value));
  }
  return printable(line);
}

Task<Result<>> show_journal(ApiClient api, const LogsOptions& options) {
  CO_TRY_ASSIGN(const RemoteSandbox sandbox, co_await RemoteSandbox::find(api, options.subject));
  const std::string path = fmt::format("/v2/sandboxes/{}/logs", net::percent_encode(sandbox.id()));
  // Entries come from two clocks, so a new one may be dated before the last.
  std::set<std::string> shown;
  for (bool first = true;; first = false) {
    const Result<Json> reply = co_await api.call("GET", path);
    if (!first && reply.failed_with(Code::kNotFound)) co_return Result<>();
    CO_TRY(reply);
    std::set<std::string> present;
    for (const JsonView entry : JsonView(*reply)["logs"].items()) {
      const std::string text = to_json(entry.json());
      present.insert(text);
      if (shown.contains(text)) continue;
      CO_TRY(print((options.output.empty() ? line_of_entry(entry) : text) + "\n"));
    }
    if (!options.follow) co_return Result<>();
    // A paused sandbox lacks its agent's entries for a while.
    if (shown.size() > kMostEntriesRemembered) shown.clear();
    shown.merge(present);
    co_await sleep_for(api.loop(), kJournalPollTime);
  }
}

Task<Result<>> show_output_of(ApiClient api, std::string pod, const LogsOptions& options) {
  const std::string target =
      fmt::format("{}/{}/{}?container={}&follow={}", kPodLogsPath, net::percent_encode(options.ns),
                  net::percent_encode(pod), net::percent_encode(options.container), options.follow);
  const auto reading = co_await api.open(request_of("GET", target), "", 200);
  if (reading.failed_with(Code::kUnsupported)) {
    co_return fail(Code::kUnsupported, "this server runs no pods itself: use `kubectl logs`");
  }
  CO_TRY(reading);
  for (;;) {
    CO_TRY_ASSIGN(const std::string_view piece, co_await reading->call->read());
    if (piece.empty()) co_return Result<>();
    CO_TRY(print(piece));
  }
}

Task<Result<>> show_logs(net::Loop& loop, const LogsOptions& options) {
  CO_TRY_ASSIGN(ApiClient api, ApiClient::from_environment(loop));
  const auto [kind, name] = cut(options.subject, '/');
  if (kind == options.subject) co_return co_await show_journal(std::move(api), options);
  const Result<const Kind*> named = kinds::named(kind);
  if (!named || *named != &kinds::pod() || name.empty()) {
    co_return fail(Code::kInvalid, "give a sandbox's id, or pod/NAME");
  }
  if (!options.output.empty()) co_return fail(Code::kInvalid, "a pod's output has no -o json");
  co_return co_await show_output_of(std::move(api), std::string(name), options);
}

}  // namespace

Command logs_command() {
  const auto options = std::make_shared<LogsOptions>();
  return {"logs",
          "Show what a sandbox has done, or the output of a pod's container",
          {required(offering(Flag::Offer::kSandboxes,
                             flag("subject", "A sandbox's id, or pod/NAME", options->subject))),
           flag("-f,--follow", "Go on until it ends", options->follow),
           flag("-n,--namespace", "Of the pod", options->ns),
           flag("-c,--container", "Of the pod, if not its first", options->container),
           json_flag(options->output)},
          on_a_loop(show_logs, options)};
}

}  // namespace sandbar::cli

#include "base/printable.h"
#include "cli/commands.h"
#include "cli/console.h"
#include "cli/inspection_routes.h"
#include "cli/printer.h"
#include "cli/sandboxes/remote.h"
#include "cli/sandboxes/views.h"
#include "objects/kruise.h"
#include "objects/yaml.h"

namespace sandbar::cli {
namespace {

constexpr size_t kLongestPairs = 4096;

struct DescribeOptions {
  std::string subject;
  std::string name;
  std::string ns = "default";
  std::string output;
};

std::string field_line(std::string_view name, std::string_view value) {
  return fmt::format("{:13}{}\n", std::string(name) + ":",
                     value.empty() ? "<none>" : printable(value));
}

std::string section(std::string_view name, std::string_view lines) {
  if (lines.empty()) return field_line(name, "");
  std::string text = fmt::format("{}:\n", name);
  for (const std::string_view line : split(lines.substr(0, lines.size() - 1), '\n')) {
    text += fmt::format("  {}\n", printable(line));
  }
  return text;
}

std::string dated(JsonView time, Time now) {
  const std::optional<Time> then = time_of(time);
  return then ? fmt::format("{} ({} ago)", format_time(*then), short_age(now - *then)) : "";
}

std::string conditions_of(JsonView object, Time now) {
  return table_of(object["status"]["conditions"].items(),
                  {{"Type", ".type"},
                   {"State", ".status"},
                   {"Reason", ".reason"},
                   {"Age", ".lastTransitionTime", true},
                   {"Message", ".message"}},
                  now);
}

std::string containers_of(JsonView pod, Time now) {
  JsonArray rows;
  for (const std::string_view list : {"initContainerStatuses", "containerStatuses"}) {
    for (const JsonView status : pod["status"][list].items()) {
      for (const auto& [state, detail] : status["state"].fields()) {
        Json& row = rows.emplace_back(status.json());
        place(row, {"state"}) = state;
        place(row, {"detail"}) = detail;
      }
    }
  }
  return table_of(rows,
                  {{"Name", ".name"},
                   {"State", ".state"},
                   {"Restarts", ".restartCount"},
                   {"Exit", ".detail.exitCode"},
                   {"Reason", ".detail.reason"},
                   {"Message", ".detail.message"}},
                  now);
}

std::string sandbox_text(JsonView sandbox, JsonView usage, Time now) {
  constexpr int64_t kMib = 1 << 20;
  std::string text =
      field_line("Id", sandbox["sandboxID"].text()) +
      field_line("Template", sandbox["templateID"].text()) +
      field_line("State", sandbox["state"].text()) +
      field_line("Started", dated(sandbox["startedAt"], now)) +
      field_line("Time left", time_left(sandbox, now)) +
      field_line("Then", sandbox["lifecycle"]["onTimeout"].text()) +
      field_line("Metadata", pairs_text(sandbox["metadata"], kLongestPairs)) +
      field_line("Internet", sandbox["allowInternetAccess"].flag(true) ? "yes" : "no") +
      field_line("Network", to_json(sandbox["network"].json()));
  if (!usage.present()) return text;
  const auto share = [&](std::string_view used, std::string_view all) {
    return fmt::format("{} of {} MiB", usage[used].integer() / kMib, usage[all].integer() / kMib);
  };
  boost::system::error_code no_number;
  return text +
         field_line("CPU", fmt::format("{:.1f}% of {} cores",
                                       usage["cpuUsedPct"].json().to_number<double>(no_number),
                                       usage["cpuCount"].integer())) +
         field_line("Memory", share("memUsed", "memTotal")) +
         field_line("Disk", share("diskUsed", "diskTotal"));
}

std::string object_text(JsonView object, Time now) {
  const JsonView metadata = object["metadata"];
  const JsonView owner = metadata["ownerReferences"].at(0);
  Json status = object["status"].json();
  for (const auto* apart : {"conditions", "containerStatuses", "initContainerStatuses"}) {
    erase(status, {apart});
  }
  std::string text = field_line("Name", metadata["name"].text()) +
                     field_line("Namespace", metadata["namespace"].text()) +
                     field_line("Kind", object["kind"].text()) +
                     field_line("Created", dated(metadata["creationTimestamp"], now)) +
                     field_line("Labels", pairs_text(metadata["labels"], kLongestPairs));
  if (owner.present()) {
    text += field_line("Owner", fmt::format("{}/{}", owner["kind"].text(), owner["name"].text()));
  }
  if (metadata["deletionTimestamp"].present()) {
    text += field_line("Deleted", dated(metadata["deletionTimestamp"], now)) +
            field_line("Held by", join(metadata["finalizers"].strings(), ","));
  }
  if (object["spec"].present()) text += section("Spec", to_yaml(object["spec"].json()));
  if (!JsonView(status).fields().empty()) text += section("Status", to_yaml(status));
  return text;
}

// `all` has a sandbox and its usage, an object with its pod and events, or both.
std::string description_of(JsonView all, Time now) {
  const JsonView object = all["object"];
  std::string text = all["sandbox"].present() ? sandbox_text(all["sandbox"], all["usage"], now)
                                              : object_text(object, now);
  if (object.present()) text += section("Conditions", conditions_of(object, now));
  if (const JsonView pod = all["pod"]; pod.present()) {
    text += section(fmt::format("Containers of pod/{}", pod["metadata"]["name"].text()),
                    containers_of(pod, now));
  }
  if (!all["events"].present()) return text + field_line("Events", "see `kubectl describe`");
  return text + section("Events", table_of(all["events"].items(),
                                           {{"Type", ".type"},
                                            {"Reason", ".reason"},
                                            {"Age", ".lastTimestamp", true},
                                            {"Count", ".count"},
                                            {"Message", ".message"}},
                                           now));
}

// What cannot be had is left out.
Task<> add_object(ApiClient& api, Object object, Json& all) {
  place(all, {"object"}) = object.json();
  if (object["kind"].text() == "Pod") place(all, {"pod"}) = object.json();
  if (object["kind"].text() == "Sandbox") {
    const auto pod =
        co_await api.call("GET", object_path(kinds::pod().resource(), object.ns(), object.name()));
    if (pod) place(all, {"pod"}) = *pod;
  }
  const auto events = co_await api.call("GET", fmt::format("{}/{}", kEventsPath, object.uid()));
  if (events) place(all, {"events"}) = *events;
}

// A team's key may read no objects, and has the server's entries in the sandbox's log instead.
Task<> add_logged_events(ApiClient& api, std::string id, Json& all) {
  const auto reply = co_await api.call("GET", fmt::format("/v2/sandboxes/{}/logs", id));
  JsonArray& events = place_array(all, {"events"});
  if (!reply) co_return;
  for (const JsonView entry : JsonView(*reply)["logs"].items()) {
    if (entry["fields"]["logger"].text() != "sandbox") continue;
    events.emplace_back(JsonObject{{"type", entry["level"].text() == "info" ? "Normal" : "Warning"},
                                   {"reason", entry["fields"]["reason"].text("Created")},
                                   {"message", entry["message"].text()},
                                   {"count", 1},
                                   {"lastTimestamp", entry["timestamp"].text()}});
  }
}

Task<Result<Json>> gather_sandbox(ApiClient& api, std::string given) {
  CO_TRY_ASSIGN(const RemoteSandbox sandbox, co_await RemoteSandbox::find(api, std::move(given)));
  const std::string id = net::percent_encode(sandbox.id());
  Json all = JsonObject{{"sandbox", sandbox.view().json()}};
  erase(all, {"sandbox", "envdAccessToken"});
  if (const auto usage = co_await api.call("GET", "/sandboxes/metrics?sandbox_ids=" + id)) {
    place(all, {"usage"}) = JsonView(*usage)["sandboxes"][sandbox.id()].json();
  }
  const auto found =
      co_await api.call("GET", fmt::format("{}/{}?labelSelector={}%3D{}", kObjectsPath,
                                           kinds::sandbox().resource(), kruise::kIdLabel, id));
  if (found && JsonView(*found)["items"].at(0).present()) {
    co_await add_object(api, Object(JsonView(*found)["items"].at(0).json()), all);
  }
  if (!JsonView(all)["events"].present()) co_await add_logged_events(api, id, all);
  co_return all;
}

Task<Result<>> describe(net::Loop& loop, const DescribeOptions& options) {
  CO_TRY_ASSIGN(ApiClient api, ApiClient::from_environment(loop));
  auto [first, name] = cut(options.subject, '/');
  if (name.empty()) name = options.name;
  const Result<const Kind*> kind = kinds::named(first);
  Json all;
  if (!name.empty()) {
    CO_TRY(kind);
    CO_TRY_ASSIGN(Json object,
                  co_await api.call("GET", object_path((*kind)->resource(), options.ns, name)));
    co_await add_object(api, Object(std::move(object)), all);
  } else if (kind) {
    co_return fail(Code::kInvalid, "give a name too: `sandbar get {}` shows them", first);
  } else {
    CO_TRY_ASSIGN(all, co_await gather_sandbox(api, options.subject));
  }
  co_return print(options.output.empty() ? description_of(all, loop.now())
                                         : to_pretty_json(all) + "\n");
}

}  // namespace

Command describe_command() {
  const auto options = std::make_shared<DescribeOptions>();
  return {
      "describe",
      "Show a sandbox or any object in full, with its events",
      {required(offering(Flag::Offer::kSandboxes,
                         flag("subject", "A sandbox's id, a KIND or KIND/NAME", options->subject))),
       flag("name", "After a KIND", options->name),
       flag("-n,--namespace", "Of the object", options->ns), json_flag(options->output)},
      on_a_loop(describe, options)};
}

}  // namespace sandbar::cli

#include "cli/api_client.h"
#include "cli/commands.h"
#include "cli/console.h"
#include "cli/printer.h"
#include "objects/quantity.h"
#include "objects/quota.h"

namespace sandbar::cli {
namespace {

struct KeyOptions {
  std::string team;
  std::string name;
  std::string id;
  std::vector<std::string> quota;
  std::string output;
};

// "[running.]sandboxes=10", "cpu=500m" or "memory=8Gi", as an entry of a quota's limits.
Result<Json> read_quota_flag(std::string_view text) {
  constexpr std::string_view kRunning = "running.";
  auto [name, amount] = cut(text, '=');
  const bool running = name.starts_with(kRunning);
  if (running) name.remove_prefix(kRunning.size());
  JsonObject limit{{"scope", running ? "running" : "all"}};
  if (name == "sandboxes") {
    const auto count = parse_number<uint32_t>(amount);
    if (!count) return fail(Code::kInvalid, "{} is not a count", quote(amount));
    limit["dimension"] = "sandbox.count";
    limit["limit"] = int64_t{*count};
  } else if (name == "cpu") {
    limit["dimension"] = "limits.cpu";
    TRY_ASSIGN(limit["limit"], quantity_millis(Json(amount)));
  } else if (name == "memory") {
    TRY_ASSIGN(const int64_t bytes, quantity_units(Json(amount)));
    constexpr int64_t kMib = int64_t{1} << 20U;
    if (bytes > 0 && bytes < kMib) return fail(Code::kInvalid, "memory needs a unit, as in 8Gi");
    limit["dimension"] = "limits.memory";
    limit["limit"] = bytes / kMib;
  } else {
    return fail(Code::kInvalid, "{} is none of sandboxes, cpu and memory", quote(name));
  }
  return Json(std::move(limit));
}

// In the words of --quota.
std::string quota_text(JsonView spec) {
  const Result<Quota> quota = Quota::read(spec, "");
  if (!quota || quota->limits.empty()) return "<none>";
  std::vector<std::string> limits;
  for (const auto& [dimension, running_only, most] : quota->limits) {
    std::string& text = limits.emplace_back(running_only ? "running." : "");
    if (dimension == Quota::Dimension::kSandboxes) {
      text += fmt::format("sandboxes={}", most);
    } else if (dimension == Quota::Dimension::kCpu) {
      text += most % 1000 == 0 ? fmt::format("cpu={}", most / 1000) : fmt::format("cpu={}m", most);
    } else {
      text += most % 1024 == 0 ? fmt::format("memory={}Gi", most / 1024)
                               : fmt::format("memory={}Mi", most);
    }
  }
  return join(limits, ",");
}

Task<Result<>> create_key(net::Loop& loop, const KeyOptions& options) {
  Json body = JsonObject{{"name", options.name}};
  if (options.name.empty()) co_return fail(Code::kInvalid, "give the key a name");
  if (!options.team.empty()) place(body, {"teamName"}) = options.team;
  for (const std::string& given : options.quota) {
    for (const std::string_view text : split(given, ',')) {
      const Result<Json> limit = read_quota_flag(text);
      if (!limit) co_return limit.error().within("--quota");
      place_array(body, {"quota", "limits"}).push_back(*limit);
    }
  }
  CO_TRY_ASSIGN(ApiClient client, ApiClient::from_environment(loop));
  CO_TRY_ASSIGN(const Json made, co_await client.call("POST", "/api-keys", to_json(body)));
  if (options.output == "json") co_return print(to_pretty_json(made) + "\n");
  const JsonView key(made);
  CO_TRY(write_all(STDERR_FILENO,
                   fmt::format("Made the key {} for the team {}. It is not shown again.\n",
                               key["id"].text(), key["team"]["name"].text())));
  co_return print(key["key"].string() + "\n");
}

Task<Result<>> list_keys(net::Loop& loop, const KeyOptions& options) {
  CO_TRY_ASSIGN(ApiClient client, ApiClient::from_environment(loop));
  CO_TRY_ASSIGN(const Json all, co_await client.call("GET", "/api-keys", ""));
  JsonArray rows;
  for (const JsonView key : JsonView(all).items()) {
    if (options.team.empty() || key["team"]["name"].text() == options.team) {
      rows.push_back(key.json());
    }
  }
  if (options.output == "json") co_return print(to_pretty_json(rows) + "\n");
  for (Json& row : rows) {
    const Object key(row);
    const JsonView mask = key["mask"];
    place(row, {"quota"}) = quota_text(key["quota"]);
    place(row, {"mask"}) =
        fmt::format("{}{}...{}", mask["prefix"].text(), mask["maskedValuePrefix"].text(),
                    mask["maskedValueSuffix"].text());
  }
  co_return print(table_of(rows,
                           {{"Name", ".name"},
                            {"Team", ".team.name"},
                            {"Id", ".id"},
                            {"Key", ".mask"},
                            {"Quota", ".quota"},
                            {"Age", ".createdAt", true}},
                           loop.now()));
}

Task<Result<>> revoke_key(net::Loop& loop, const KeyOptions& options) {
  if (options.id.empty()) co_return fail(Code::kInvalid, "give the id that `key list` shows");
  CO_TRY_ASSIGN(ApiClient client, ApiClient::from_environment(loop));
  CO_TRY(co_await client.call("DELETE", "/api-keys/" + net::percent_encode(options.id), ""));
  co_return print(fmt::format("key {} revoked\n", options.id));
}

Task<Result<>> list_teams(net::Loop& loop, const KeyOptions& options) {
  CO_TRY_ASSIGN(ApiClient client, ApiClient::from_environment(loop));
  CO_TRY_ASSIGN(const Json teams, co_await client.call("GET", "/teams", ""));
  if (options.output == "json") co_return print(to_pretty_json(teams) + "\n");
  co_return print(
      table_of(JsonView(teams).items(), {{"Name", ".name"}, {"Id", ".teamID"}}, loop.now()));
}

}  // namespace

std::vector<Command> key_commands() {
  auto options = std::make_shared<KeyOptions>();
  const Flag output = json_flag(options->output);
  return {
      {"key create",
       "Make an API key, and with it the team if that is new",
       {flag("name", "What it is for", options->name),
        flag("--team", "Its team, if not that of E2B_API_KEY", options->team),
        flag("--quota", "Such as sandboxes=20,running.cpu=8,running.memory=16Gi", options->quota),
        output},
       on_a_loop(create_key, options)},
      {"key list",
       "Show API keys",
       {flag("--team", "Those of this team alone", options->team), output},
       on_a_loop(list_keys, options)},
      {"key revoke",
       "Revoke an API key",
       {flag("id", "As `key list` shows it", options->id)},
       on_a_loop(revoke_key, options)},
      {"team list", "Show the teams that have keys", {output}, on_a_loop(list_teams, options)}};
}

}  // namespace sandbar::cli

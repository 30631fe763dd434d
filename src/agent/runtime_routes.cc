#include "agent/runtime_routes.h"

#include <sys/wait.h>
#include <unistd.h>

#include "agent/bounds.h"
#include "agent/reply.h"
#include "agent/shell_words.h"
#include "agent/transfer.h"
#include "agent/tree.h"
#include "base/async.h"
#include "base/runtime_protocol.h"

namespace sandbar::agent {
namespace {

constexpr double kUsualCommandSeconds = 300;
constexpr double kMostCommandSeconds = 7 * 24 * 3600;
constexpr int kTimedOutCode = 124;

// Absolute or not, `path` starts at `base`, which has no links. It may not lead out, even by one.
Result<std::string> resolve_within(const std::string& base, std::string_view path) {
  if (path.find('\0') != std::string_view::npos) {
    return fail(Code::kInvalid, "path {} holds a NUL byte", quote(path));
  }
  std::error_code error;
  std::string full = std::filesystem::weakly_canonical(fmt::format("{}/{}", base, path), error);
  if (error) return from_errno(error.value(), quote(path));
  if (full.size() > 1 && full.ends_with('/')) full.pop_back();
  if (base == "/" || full == base || full.starts_with(base + "/")) return full;
  return fail(Code::kForbidden, "Access denied: {} is outside {}", quote(path), base);
}

Task<Result<>> list_folder(Executor& executor, net::Exchange& exchange, std::string folder) {
  struct stat status{};
  if (::stat(folder.c_str(), &status) != 0 || !S_ISDIR(status.st_mode)) {
    co_return fail(Code::kNotFound, "Path is not a directory");
  }
  JsonArray entries;
  const Visitor add = [&](const FolderItem& item) -> Result<> {
    if (entries.size() == kMaxListedEntries) {
      return fail(Code::kTooLarge, "the folder has more than {} entries", kMaxListedEntries);
    }
    const std::string path = join_path(folder, item.name);
    if (::stat(path.c_str(), &status) != 0 && ::lstat(path.c_str(), &status) != 0) return {};
    const double modified = static_cast<double>(status.st_mtim.tv_sec) +
                            static_cast<double>(status.st_mtim.tv_nsec) / 1e9;
    entries.emplace_back(JsonObject{{"name", item.name},
                                    {"size", status.st_size},
                                    {"type", S_ISDIR(status.st_mode) ? "directory" : "file"},
                                    {"mod_time", modified}});
    return {};
  };
  CO_TRY(co_await walk_tree(executor, folder, 1, add));
  co_await reply(exchange, 200, to_json(entries));
  co_return {};
}

Task<Result<>> store_upload(Executor& executor, net::Exchange& exchange, const Caller& caller) {
  std::string name;
  const Resolver resolve = [&](std::string_view filename) {
    name = filename;
    return resolve_within(caller.workdir, filename);
  };
  CO_TRY(co_await receive_files(executor, exchange, caller.account, resolve));
  const Json answer =
      JsonObject{{"message", fmt::format("File '{}' uploaded successfully.", name)}};
  co_await reply(exchange, 200, to_json(answer));
  co_return {};
}

Json report_of(const Result<CollectedCommands::Outcome>& ran, double seconds) {
  if (!ran) {
    return JsonObject{{"stdout", ""},
                      {"stderr", "Failed to execute command: " + ran.error().message},
                      {"exit_code", 1},
                      {"timed_out", false}};
  }
  const int status = ran->wait_status;
  JsonObject report{{"stdout", ran->output},
                    {"stderr", ran->errors},
                    {"exit_code", WIFEXITED(status) ? WEXITSTATUS(status) : -WTERMSIG(status)},
                    {"timed_out", ran->timed_out}};
  if (ran->timed_out) {
    report["stderr"] = fmt::format("{}Command timed out after {:g} seconds", ran->errors, seconds);
    report["exit_code"] = kTimedOutCode;
  }
  return report;
}

Task<Result<CollectedCommands::Outcome>> fail_when_gone(net::Exchange& exchange) {
  co_await exchange.disconnected();
  co_return fail(Code::kUnavailable, "the client has gone");
}

}  // namespace

RuntimeRoutes::RuntimeRoutes(net::Loop& loop, Reaper& reaper, const Settings& settings)
    : loop_(loop), settings_(settings), commands_(loop, reaper) {}

Result<> RuntimeRoutes::start() {
  const auto port = parse_number<uint16_t>(variable(runtime_protocol::kVariable));
  if (!port) return {};
  auto listener = net::listen({"::", *port});
  if (!listener) listener = net::listen({"0.0.0.0", *port});
  TRY(listener);
  TRY_ASSIGN(server_, net::HttpServer::start(loop_, std::move(*listener),
                                             std::bind_front(&RuntimeRoutes::serve_open, this),
                                             {.connections = kMaxConnections}));
  return {};
}

bool RuntimeRoutes::claims(const net::RequestHead& request) const {
  return request.target.starts_with(runtime_protocol::kPrefix) &&
         !variable(runtime_protocol::kVariable).empty();
}

Task<Result<>> RuntimeRoutes::serve(net::Exchange& exchange) {
  const net::RequestHead& request = exchange.request();
  net::RequestHead as_host;
  as_host.headers.add(envd::kInitHeader, request.headers.get(runtime_protocol::kSecretHeader));
  if (!settings_.admit_host(as_host)) {
    co_return fail(Code::kUnauthenticated, "{} is missing or wrong",
                   runtime_protocol::kSecretHeader);
  }
  co_return co_await route(exchange, request.path().substr(runtime_protocol::kPrefix.size()));
}

Task<> RuntimeRoutes::serve_open(net::Exchange& exchange) {
  if (exchange.request().path() == "/")
    co_return co_await reply(exchange, 200, R"({"status":"ok"})");
  const Result<> answered = co_await route(exchange, exchange.request().path());
  if (!answered) co_await refuse(exchange, answered.error());
}

Task<Result<>> RuntimeRoutes::route(net::Exchange& exchange, std::string_view path) {
  const std::string& method = exchange.request().method;
  const bool posts = path == "/execute" || path == "/upload";
  const bool fits = posts ? method == "POST" : method == "GET" || method == "HEAD";
  if (!runtime_protocol::is_route(path) || !fits) {
    co_return fail(Code::kNotFound, "the runtime does not serve {} {}", method, quote(path));
  }
  CO_TRY_ASSIGN(const Caller caller, container_caller());
  if (path == "/execute") co_return co_await execute(exchange, caller);
  if (path == "/upload") co_return co_await store_upload(loop_, exchange, caller);

  const auto [verb, encoded] = cut(path.substr(1), '/');
  CO_TRY_ASSIGN(const std::string named, net::percent_decode(encoded, false));
  CO_TRY_ASSIGN(const std::string file, resolve_within(caller.workdir, named));
  if (verb == "list") co_return co_await list_folder(loop_, exchange, file);
  struct stat status{};
  const bool exists = ::stat(file.c_str(), &status) == 0;
  if (verb == "download") {
    if (!exists || !S_ISREG(status.st_mode)) co_return fail(Code::kNotFound, "File not found");
    co_return co_await send_file(loop_, exchange, file);
  }
  const Json answer = JsonObject{{"path", named}, {"exists", exists}};
  co_await reply(exchange, 200, to_json(answer));
  co_return {};
}

Task<Result<>> RuntimeRoutes::execute(net::Exchange& exchange, const Caller& caller) {
  CO_TRY_ASSIGN(const std::string body, co_await exchange.read_body(kMaxMessageBytes));
  CO_TRY_ASSIGN(const Json json, parse_json(body));
  const JsonView command = JsonView(json)["command"];
  if (!command.json().is_string()) co_return fail(Code::kInvalid, "command is required, as text");
  double seconds = parse_number<double>(variable("SANDBOX_EXEC_TIMEOUT_SECONDS")).value_or(0);
  if (!(seconds > 0)) seconds = kUsualCommandSeconds;
  if (const JsonView asked = JsonView(json)["timeout_seconds"]; asked.present()) {
    seconds = asked.json().is_number() ? asked.json().to_number<double>() : 0;
    if (seconds <= 0) co_return fail(Code::kInvalid, "timeout_seconds must be a positive number");
  }
  seconds = std::min(seconds, kMostCommandSeconds);

  auto words = split_shell_words(command.text());
  Result<CollectedCommands::Outcome> ran =
      words ? fail(Code::kInvalid, "it is empty") : words.error();
  if (words && !words->empty()) {
    const StringMap none;
    Launch launch{std::move(*words), settings_.environment_for(caller.account, none),
                  caller.account, caller.workdir};
    const auto limit = std::chrono::ceil<Duration>(std::chrono::duration<double>(seconds));
    ran =
        co_await first_of(loop_, commands_.run(std::move(launch), limit), fail_when_gone(exchange));
  }
  if (ran.failed_with(Code::kExhausted)) co_return ran.error();
  co_await reply(exchange, 200, to_json(report_of(ran, seconds)));
  co_return {};
}

Result<Caller> RuntimeRoutes::container_caller() const {
  TRY_ASSIGN(Caller caller, settings_.caller(""));
  if (settings_.container_user().empty()) {
    TRY_ASSIGN(caller.account, caller.accounts.own());
  }
  const std::string chosen(trim(variable("SANDBOX_BASE_DIR")));
  const std::string& folder = !chosen.empty() ? chosen : caller.workdir;
  std::error_code error;
  std::string base = std::filesystem::canonical(folder.empty() ? "/" : folder, error);
  if (error) return fail(Code::kInternal, "the base folder {}: {}", quote(folder), error.message());
  caller.workdir = std::move(base);
  return caller;
}

std::string_view RuntimeRoutes::variable(std::string_view name) const {
  const auto found = settings_.environment().find(name);
  return found == settings_.environment().end() ? std::string_view() : found->second;
}

}  // namespace sandbar::agent

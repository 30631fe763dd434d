#include <csignal>
#include <map>

#include "cli/commands.h"
#include "cli/console.h"
#include "cli/mcp/tools.h"
#include "cli/sandboxes/stdio.h"

// The Model Context Protocol over standard input and output: JSON-RPC, a message a line.
namespace sandbar::cli {
namespace {

constexpr size_t kMostLineBytes = size_t{16} << 20U;
constexpr size_t kMostToolCalls = 64;
constexpr Duration kLastCallsTime = 5s;

// These begin with `initialize`. With the stateless one, each request names its version.
constexpr std::array<std::string_view, 4> kHandshakeVersions{"2024-11-05", "2025-03-26",
                                                             "2025-06-18", "2025-11-25"};
constexpr std::string_view kStatelessVersion = "2026-07-28";

enum class RpcCode : int16_t {
  kNotJson = -32700,
  kInvalidRequest = -32600,
  kNoSuchMethod = -32601,
  kInvalidParameters = -32602,
  kUnsupportedVersion = -32022,
};

Json rpc_refusal(JsonView request, RpcCode code, std::string_view message) {
  return JsonObject{{"jsonrpc", "2.0"},
                    {"id", request["id"].json()},
                    {"error", JsonObject{{"code", static_cast<int>(code)}, {"message", message}}}};
}

JsonView version_named_in(JsonView request) {
  return request["params"]["_meta"]["io.modelcontextprotocol/protocolVersion"];
}

JsonObject server_info() { return {{"name", "sandbar"}, {"version", kVersion}}; }

Json rpc_answer(JsonView request, Json result) {
  if (version_named_in(request).present()) {
    place(result, {"resultType"}) = "complete";
    place(result, {"_meta", "io.modelcontextprotocol/serverInfo"}) = server_info();
    if (request["method"].text() != "tools/call") {
      place(result, {"cacheScope"}) = "public";
      place(result, {"ttlMs"}) = 1h / 1ms;
    }
  }
  return JsonObject{
      {"jsonrpc", "2.0"}, {"id", request["id"].json()}, {"result", std::move(result)}};
}

// For every method but tools/call.
Json answer_at_once(JsonView request) {
  const std::string_view method = request["method"].text();
  if (method == "ping") return rpc_answer(request, JsonObject());
  if (method == "tools/list") return rpc_answer(request, JsonObject{{"tools", Tools::all()}});
  Json greeting;
  place(greeting, {"capabilities", "tools"}) = JsonObject();
  if (method == "server/discover") {
    place_array(greeting, {"supportedVersions"}).emplace_back(kStatelessVersion);
  } else if (method == "initialize") {
    const std::string_view asked = request["params"]["protocolVersion"].text();
    const bool known = std::ranges::count(kHandshakeVersions, asked) > 0;
    place(greeting, {"protocolVersion"}) = known ? asked : kHandshakeVersions.back();
    place(greeting, {"serverInfo"}) = server_info();
  } else {
    return rpc_refusal(request, RpcCode::kNoSuchMethod, "there is no method " + quote(method));
  }
  return rpc_answer(request, std::move(greeting));
}

Json tool_result(const Result<Json>& outcome) {
  const std::string text = outcome ? to_json(*outcome) : outcome.error().message;
  Json result = JsonObject{{"isError", !outcome}};
  place_array(result, {"content"}).emplace_back(JsonObject{{"type", "text"}, {"text", text}});
  if (outcome) place(result, {"structuredContent"}) = *outcome;
  return result;
}

class McpServer {
 public:
  McpServer(net::Loop& loop, Tools tools) : loop_(loop), tools_(std::move(tools)), ended_(loop) {}

  Task<Result<>> serve(net::Stream& input) {
    std::string line;
    bool too_long = false;
    for (std::string buffer(size_t{64} << 10U, '\0');;) {
      CO_TRY_ASSIGN(const size_t count, co_await input.read(buffer));
      if (count == 0) break;
      for (std::string_view rest(buffer.data(), count); !rest.empty();) {
        const size_t end = rest.find('\n');
        too_long = too_long || line.size() + std::min(end, rest.size()) > kMostLineBytes;
        if (!too_long) line += rest.substr(0, end);
        if (end == std::string_view::npos) break;
        rest.remove_prefix(end + 1);
        CO_TRY(std::exchange(too_long, false) ? refuse_long_line() : take(line));
        line.clear();
      }
    }
    CO_TRY(too_long ? refuse_long_line() : take(line));
    if (co_await with_timeout(loop_, kLastCallsTime, "answer", until_idle())) co_return Result<>();
    for (auto& [id, call] : calls_) call.cancel();
    co_return co_await with_timeout(loop_, kLastCallsTime, "end the last calls", until_idle());
  }

 private:
  struct ToolCall {
    explicit ToolCall(Executor& executor) : told(executor) {}
    void cancel() {
      cancelled = true;
      told.set(true);
    }

    Slot<bool> told;
    bool cancelled = false;
  };

  static Result<> send(const Json& message) { return print(to_json(message) + "\n"); }

  static Result<> refuse_long_line() {
    return send(rpc_refusal({}, RpcCode::kInvalidRequest,
                            fmt::format("a message has at most {} bytes", kMostLineBytes)));
  }

  Task<Result<>> until_idle() {
    while (!calls_.empty()) co_await ended_.wait();
    co_return Result<>();
  }

  Result<> take(std::string_view line) {
    if (trim(line).empty()) return {};
    Result<Json> message = parse_json(line);
    if (!message) return send(rpc_refusal({}, RpcCode::kNotJson, message.error().message));
    const JsonView request(*message);
    const std::string_view method = request["method"].text();
    if (method.empty()) {
      return send(
          rpc_refusal(request, RpcCode::kInvalidRequest, "a request is an object with a method"));
    }
    if (method == "notifications/cancelled") {
      const auto call = calls_.find(to_json(request["params"]["requestId"].json()));
      if (call != calls_.end()) call->second.cancel();
    }
    if (!request["id"].present()) return {};
    if (const JsonView version = version_named_in(request);
        version.text(kStatelessVersion) != kStatelessVersion) {
      Json refusal =
          rpc_refusal(request, RpcCode::kUnsupportedVersion, "that version is not served");
      place(refusal, {"error", "data", "requested"}) = version.json();
      place_array(refusal, {"error", "data", "supported"}).emplace_back(kStatelessVersion);
      return send(refusal);
    }
    return method == "tools/call" ? begin_call(std::move(*message)) : send(answer_at_once(request));
  }

  Result<> begin_call(Json request) {
    const std::string_view name = JsonView(request)["params"]["name"].text();
    if (!Tools::named(name).present()) {
      return send(
          rpc_refusal(request, RpcCode::kInvalidParameters, "there is no tool " + quote(name)));
    }
    if (calls_.size() >= kMostToolCalls) {
      const Error busy =
          fail(Code::kExhausted, "{} calls are under way: wait for one", kMostToolCalls);
      return send(rpc_answer(request, tool_result(busy)));
    }
    std::string id = to_json(JsonView(request)["id"].json());
    if (!calls_.try_emplace(id, loop_).second) {
      return send(rpc_refusal(request, RpcCode::kInvalidRequest, "that id is in use"));
    }
    tasks_.spawn(answer_call(std::move(id), std::move(request)));
    return {};
  }

  Task<> answer_call(std::string id, Json request) {
    ToolCall& call = calls_.at(id);
    const JsonView parameters = JsonView(request)["params"];
    const Result<Json> outcome = co_await tools_.call(parameters["name"].string(),
                                                      parameters["arguments"].json(), call.told);
    if (!call.cancelled) std::ignore = send(rpc_answer(request, tool_result(outcome)));
    calls_.erase(id);
    ended_.notify();
  }

  net::Loop& loop_;
  Tools tools_;
  Signal ended_;
  std::map<std::string, ToolCall> calls_;  // By id, as JSON.
  TaskGroup tasks_;
};

Task<Result<>> serve_mcp(net::Loop& loop, const ToolOptions& options) {
  std::ignore = std::signal(SIGPIPE, SIG_IGN);
  CO_TRY_ASSIGN(ApiClient api, ApiClient::from_environment(loop));
  CO_TRY_ASSIGN(const net::StreamPtr input, standard_input(loop));
  McpServer server(loop, Tools(std::move(api), options));
  co_return co_await server.serve(*input);
}

}  // namespace

Command mcp_command() {
  const auto options = std::make_shared<ToolOptions>();
  std::vector<Flag> flags = flags_for(options->sandbox);
  flags.push_back(flag("--timeout", "How long a sandbox lives unused", options->sandbox.timeout));
  flags.push_back(flag("--all", "Offer every sandbox of the key, and not only those made so",
                       options->all_sandboxes));
  return {"mcp", "Give a coding agent sandboxes as tools, by the Model Context Protocol on stdio",
          std::move(flags), on_a_loop(serve_mcp, options)};
}

}  // namespace sandbar::cli

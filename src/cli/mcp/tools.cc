#include "cli/mcp/tools.h"

#include "base/async.h"
#include "base/encoding.h"
#include "cli/sandboxes/remote_program.h"
#include "objects/schema.h"

namespace sandbar::cli {
namespace {

// Marks, in their metadata, the sandboxes that a model may touch.
constexpr std::string_view kMadeByKey = "made-by";
constexpr std::string_view kMadeByValue = "sandbar-mcp";
constexpr size_t kKeptEndBytes = size_t{16} << 10U;
constexpr size_t kMostReadBytes = size_t{64} << 10U;
constexpr size_t kMostEntriesListed = 1000;
constexpr Duration kLongestCommand = 1h;

// The beginning and the end of some output.
class Excerpt {
 public:
  void add(std::string_view bytes) {
    text_ += bytes;
    if (text_.size() <= 2 * kKeptEndBytes) return;
    const size_t over = text_.size() - 2 * kKeptEndBytes;
    text_.erase(kKeptEndBytes, over);
    left_out_ += over;
  }
  [[nodiscard]] std::string text() const {
    if (left_out_ == 0) return text_;
    return fmt::format("{}\n[{} bytes left out]\n{}", text_.substr(0, kKeptEndBytes), left_out_,
                       text_.substr(kKeptEndBytes));
  }

 private:
  std::string text_;
  size_t left_out_ = 0;
};

Task<Result<Json>> collect_output(RemoteProgram& program) {
  std::array<Excerpt, 2> streams;
  for (;;) {
    CO_TRY_ASSIGN(const RemoteProgram::Output output, co_await program.read());
    if (output.bytes.empty()) break;
    streams.at(output.is_error ? 1 : 0).add(output.bytes);
  }
  JsonObject result{{"exit_code", program.exit_code()},
                    {"stdout", streams[0].text()},
                    {"stderr", streams[1].text()}};
  if (program.timed_out()) result["timed_out"] = true;
  co_return Json(std::move(result));
}

Task<Result<Json>> end_when(Slot<bool>& cancelled, RemoteProgram& program) {
  co_await cancelled.take();
  std::ignore = co_await program.terminate(true);
  co_return Json();
}

Task<Result<Json>> run_for_model(RemoteSandbox& sandbox, JsonView arguments,
                                 Slot<bool>& cancelled) {
  const int64_t seconds = arguments["timeout_seconds"].integer();
  if (seconds < 1 || seconds > kLongestCommand / 1s) {
    co_return fail(Code::kInvalid, "timeout_seconds: must be from 1 to {}", kLongestCommand / 1s);
  }
  const ProgramOrder order{
      .words = {"sh", "-c", R"(command -v bash >/dev/null && exec bash -lc "$0"; exec sh -lc "$0")",
                arguments["command"].string()},
      .workdir = arguments["cwd"].string(),
      .variables = arguments["env"].string_map(),
      .timeout = seconds * 1s};
  CO_TRY_ASSIGN(RemoteProgram program, co_await RemoteProgram::start(sandbox, order));
  co_return co_await first_of(sandbox.loop(), collect_output(program),
                              end_when(cancelled, program));
}

Task<Result<Json>> read_for_model(RemoteSandbox& sandbox, JsonView arguments) {
  const int64_t offset = arguments["offset"].integer();
  if (offset < 0) co_return fail(Code::kInvalid, "offset: must not be negative");
  net::RequestHead request = sandbox.file_head("GET", arguments["path"].text());
  if (offset > 0) request.headers.set("Range", fmt::format("bytes={}-", offset));
  CO_TRY_ASSIGN(const ApiClient::Reading reading,
                co_await sandbox.agent().open(std::move(request), "", offset > 0 ? 206 : 200));
  std::string bytes;
  while (bytes.size() <= kMostReadBytes) {
    CO_TRY_ASSIGN(
        const std::string_view piece,
        co_await with_timeout(sandbox.loop(), 1min, "read the file", reading.call->read()));
    if (piece.empty()) break;
    bytes += piece;
  }
  JsonObject result;
  if (bytes.size() > kMostReadBytes) {
    size_t end = kMostReadBytes;  // Not within a character.
    while (end > kMostReadBytes - 3 && (static_cast<unsigned char>(bytes[end]) >> 6U) == 2) --end;
    bytes.resize(end);
    result["next_offset"] = offset + std::ssize(bytes);
  }
  const bool is_text = to_valid_utf8(bytes) == bytes;
  result["encoding"] = is_text ? "utf-8" : "base64";
  result["content"] = is_text ? bytes : to_base64(bytes);
  co_return Json(std::move(result));
}

Task<Result<Json>> write_for_model(RemoteSandbox& sandbox, JsonView arguments) {
  std::string bytes = arguments["content"].string();
  if (arguments["encoding"].text() == "base64") {
    CO_TRY_ASSIGN(bytes, from_base64(bytes));
  }
  CO_TRY_ASSIGN(
      const Json written,
      co_await sandbox.agent().call(sandbox.file_head("POST", arguments["path"].text()), bytes));
  co_return Json(
      JsonObject{{"path", JsonView(written).at(0)["path"].text()}, {"bytes", bytes.size()}});
}

Task<Result<Json>> list_for_model(RemoteSandbox& sandbox, JsonView arguments) {
  const Json message = JsonObject{{"path", arguments["path"].text()}, {"depth", 1}};
  CO_TRY_ASSIGN(const Json answer,
                co_await sandbox.call("filesystem.Filesystem/ListDir", message, ""));
  const JsonArray& all = JsonView(answer)["entries"].items();
  Json result = JsonObject{{"total", all.size()}};
  JsonArray& entries = place_array(result, {"entries"});
  for (const JsonView entry : all) {
    if (entries.size() == kMostEntriesListed) break;
    entries.emplace_back(
        JsonObject{{"name", entry["name"].text()},
                   {"permissions", entry["permissions"].text()},
                   {"size", parse_number<int64_t>(entry["size"].text()).value_or(0)}});
  }
  co_return result;
}

Result<Json> url_for_model(RemoteSandbox& sandbox, int64_t port) {
  if (port < 1 || port > UINT16_MAX) return fail(Code::kInvalid, "port: must be from 1 to 65535");
  return Json(JsonObject{{"url", fmt::format("{}://{}-{}.{}", sandbox.agent().scheme(), port,
                                             sandbox.id(), sandbox.view()["domain"].text())}});
}

Task<Result<Json>> fork_for_model(RemoteSandbox& sandbox, Duration lifetime) {
  CO_TRY_ASSIGN(const Json clones, co_await sandbox.fork(1, lifetime));
  const JsonView clone = JsonView(clones).at(0);
  if (clone["error"].present())
    co_return Error{Code::kInternal, clone["error"]["message"].string()};
  co_return Json(JsonObject{{"sandbox_id", clone["sandbox"]["sandboxID"].text()},
                            {"kept", clone["sandbox"]["stateLevel"].text()}});
}

}  // namespace

Tools::Tools(ApiClient api, ToolOptions options)
    : api_(std::move(api)), options_(std::move(options)) {
  options_.sandbox.metadata[std::string(kMadeByKey)] = kMadeByValue;
  if (!options_.sandbox.internet) options_.sandbox.metadata["internet"] = "off";
}

Task<Result<Json>> Tools::create(JsonView arguments) {
  SandboxOrder order = options_.sandbox;
  order.template_id = arguments["template"].text(order.template_id);
  // The pull of an image would carry its name out.
  if (!order.internet && arguments["template"].text().find('/') != std::string_view::npos) {
    co_return fail(Code::kForbidden, "with no internet, a template is given by its bare name");
  }
  order.variables = arguments["env"].string_map();
  CO_TRY_ASSIGN(const RemoteSandbox made, co_await RemoteSandbox::create(api_, std::move(order)));
  co_return Json(JsonObject{{"sandbox_id", made.id()}});
}

Task<Result<Json>> Tools::list() {
  std::string target = "/v2/sandboxes?limit=100";
  if (!options_.all_sandboxes) target += "&" + metadata_query(options_.sandbox.metadata);
  CO_TRY_ASSIGN(const JsonArray all, co_await api_.list(std::move(target)));
  Json result = JsonObject{{"total", all.size()}};
  JsonArray& sandboxes = place_array(result, {"sandboxes"});
  for (const JsonView sandbox : all) {
    if (sandboxes.size() == kMostEntriesListed) break;
    sandboxes.emplace_back(JsonObject{{"sandbox_id", sandbox["sandboxID"].text()},
                                      {"template", sandbox["templateID"].text()},
                                      {"state", sandbox["state"].text()},
                                      {"started", sandbox["startedAt"].text()}});
  }
  co_return result;
}

Task<Result<RemoteSandbox>> Tools::find(std::string id) {
  Result<RemoteSandbox> sandbox = co_await RemoteSandbox::find(api_, id);
  const bool foreign =
      sandbox && !options_.all_sandboxes &&
      !std::ranges::includes(sandbox->view()["metadata"].string_map(), options_.sandbox.metadata);
  const bool inexact = sandbox ? sandbox->id() != id : sandbox.failed_with(Code::kInvalid);
  if (!foreign && !inexact && !sandbox.failed_with(Code::kNotFound)) co_return sandbox;
  co_return fail(Code::kNotFound,
                 "there is no sandbox {}; it may have ended. Use list_sandboxes or create_sandbox",
                 quote(id));
}

Task<Result<Json>> Tools::call(std::string name, Json arguments, Slot<bool>& cancelled) {
  if (arguments.is_null()) arguments = JsonObject();
  CO_TRY(conform(arguments, named(name)["inputSchema"], "arguments"));
  const JsonView given(arguments);
  if (name == "create_sandbox") co_return co_await create(given);
  if (name == "list_sandboxes") co_return co_await list();

  CO_TRY_ASSIGN(RemoteSandbox sandbox, co_await find(given["sandbox_id"].string()));
  if (name == "kill_sandbox") {
    CO_TRY(co_await sandbox.kill());
    co_return Json(JsonObject{{"state", "ended"}});
  }
  if (name == "pause_sandbox") {
    if (sandbox.view()["state"].text() != "paused") CO_TRY(co_await sandbox.pause(false));
    co_return Json(JsonObject{{"state", "paused"}});
  }
  const int64_t busy =
      std::clamp<int64_t>(given["timeout_seconds"].integer(), 0, kLongestCommand / 1s);
  CO_TRY(co_await sandbox.connect(options_.sandbox.timeout + busy * 1s));
  if (name == "run_command") co_return co_await run_for_model(sandbox, given, cancelled);
  if (name == "read_file") co_return co_await read_for_model(sandbox, given);
  if (name == "write_file") co_return co_await write_for_model(sandbox, given);
  if (name == "list_files") co_return co_await list_for_model(sandbox, given);
  if (name == "get_url") co_return url_for_model(sandbox, given["port"].integer());
  co_return co_await fork_for_model(sandbox, options_.sandbox.timeout);
}

}  // namespace sandbar::cli

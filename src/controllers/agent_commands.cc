#include "controllers/agent_commands.h"

#include "base/encoding.h"
#include "base/envd.h"
#include "base/template_protocol.h"
#include "net/http_client.h"

namespace sandbar {
namespace {

constexpr size_t kFrameHeadBytes = 5;
constexpr size_t kMostFrameBytes = size_t{1} << 20U;
constexpr size_t kMostRefusalBytes = 1024;
constexpr Duration kTemplateAnswerTime = 10s;

void note_message(CommandRun& run, JsonView message) {
  const JsonView event = message["event"];
  run.started = run.started || event["start"].present();
  if (event["end"].present()) run.exit_code = event["end"]["exitCode"].integer();
  if (message["error"].present()) run.refusal = message["error"].json();
  for (const auto& [stream, piece] : event["data"].fields()) {
    const auto bytes = from_base64(JsonView(piece).text());
    if (!bytes) continue;
    run.output += *bytes;
    if (run.listener) run.listener(stream, *bytes);
  }
  run.output.erase(0,
                   run.output.size() - std::min(run.output.size(), CommandRun::kKeptOutputBytes));
}

// Takes the whole Connect frames off the front of `bytes`.
Result<> take_frames(CommandRun& run, std::string& bytes) {
  std::string_view rest = bytes;
  while (rest.size() >= kFrameHeadBytes) {
    size_t length = 0;
    for (const unsigned char byte : rest.substr(1, 4)) length = length << 8U | byte;
    if (length > kMostFrameBytes) return fail(Code::kTooLarge, "the agent sent too large a frame");
    if (rest.size() < kFrameHeadBytes + length) break;
    TRY_ASSIGN(const Json message, parse_json(rest.substr(kFrameHeadBytes, length)));
    note_message(run, message);
    rest.remove_prefix(kFrameHeadBytes + length);
  }
  bytes.erase(0, bytes.size() - rest.size());
  return {};
}

std::string connect_frame(const Json& message) {
  const std::string text = to_json(message);
  std::string frame(1, '\0');
  for (const unsigned shift : {24U, 16U, 8U, 0U}) frame += static_cast<char>(text.size() >> shift);
  return frame + text;
}

net::RequestHead connect_call(std::string_view method, std::string_view type,
                              std::string_view token, std::string_view user) {
  net::RequestHead request{.method = "POST", .target = fmt::format("/{}", method)};
  request.headers.add("Host", "sandbox");
  request.headers.add("Content-Type", type);
  request.headers.add("Connect-Protocol-Version", "1");
  if (!token.empty()) request.headers.add(envd::kTokenHeader, token);
  if (!user.empty()) {
    request.headers.add("Authorization", "Basic " + to_base64(fmt::format("{}:", user)));
  }
  return request;
}

Task<Result<Json>> send_template(Context context, PodAddress pod, std::string defaults,
                                 Duration wait) {
  net::RequestHead request{
      .method = "POST", .target = fmt::format("{}?wait={}", template_protocol::kPath, wait / 1ms)};
  request.headers.add(envd::kInitHeader, pod.agent_secret);
  CO_TRY_ASSIGN(const net::StreamPtr agent, co_await context.pods.dial(pod, envd::kPort));
  CO_TRY_ASSIGN(const net::Response reply,
                co_await net::round_trip(*agent, std::move(request), defaults, kMostFrameBytes));
  if (reply.status != 200) co_return agent_refusal(reply);
  co_return parse_json(reply.body);
}

}  // namespace

Task<Result<>> run_agent_command(const Context& context, const PodAddress& pod,
                                 std::string_view token, const AgentCommand& command,
                                 CommandRun& run) {
  Json message = JsonObject{{"stdin", false}};
  if (!command.tag.empty()) place(message, {"tag"}) = command.tag;
  if (!command.cwd.empty()) place(message, {"process", "cwd"}) = command.cwd;
  place(message, {"process", "cmd"}) = command.words.front();
  place(message, {"process", "args"}) = JsonArray(command.words.begin() + 1, command.words.end());
  const std::string frame = connect_frame(message);
  net::RequestHead request =
      connect_call("process.Process/Start", "application/connect+json", token, command.user);
  request.headers.add("Connect-Timeout-Ms", std::to_string(command.limit / 1ms));

  CO_TRY_ASSIGN(const net::StreamPtr agent, co_await context.pods.dial(pod, envd::kPort));
  net::Call call(context.executor, *agent, request, frame.size());
  CO_TRY(co_await call.write(frame));
  CO_TRY(co_await call.finish());
  CO_TRY_ASSIGN(const net::ResponseHead head, co_await call.response());
  if (head.status != 200) co_return fail(Code::kInternal, "the agent answered {}", head.status);
  for (std::string bytes;;) {
    CO_TRY_ASSIGN(const std::string_view piece, co_await call.read());
    if (piece.empty()) co_return Result<>();
    bytes += piece;
    CO_TRY(take_frames(run, bytes));
    co_await next_turn(context.executor);  // A command may write without end.
  }
}

Task<Result<net::Response>> call_agent(const Context& context, const PodAddress& pod,
                                       std::string_view token, std::string_view method,
                                       std::string_view user, const Json& message) {
  CO_TRY_ASSIGN(const net::StreamPtr agent, co_await context.pods.dial(pod, envd::kPort));
  co_return co_await net::round_trip(*agent, connect_call(method, "application/json", token, user),
                                     to_json(message), kMostFrameBytes);
}

Error agent_refusal(const net::Response& response) {
  const Result<Json> body = parse_json(response.body);
  const std::string_view message = body ? JsonView(*body)["message"].text() : std::string_view();
  const Code code =
      response.status == 400 || response.status == 413 ? Code::kInvalid : Code::kInternal;
  if (message.empty()) return fail(code, "the agent answered {}", response.status);
  return {code, to_valid_utf8(message.substr(0, kMostRefusalBytes))};
}

Task<Result<Json>> tell_template(Context context, PodAddress pod, std::string defaults,
                                 Duration wait) {
  return with_timeout(context.executor, wait + kTemplateAnswerTime,
                      "give the agent its template's defaults",
                      send_template(context, std::move(pod), std::move(defaults), wait));
}

}  // namespace sandbar

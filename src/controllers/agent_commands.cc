#include "controllers/agent_commands.h"

#include "base/encoding.h"
#include "base/envd.h"
#include "base/template_protocol.h"
#include "net/connect.h"
#include "net/http_client.h"

namespace sandbar {
namespace {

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

Result<> note_frames(CommandRun& run, net::FrameDecoder& frames) {
  for (;;) {
    TRY_ASSIGN(const auto frame, frames.next());
    if (!frame) return {};
    TRY_ASSIGN(const Json message, parse_json(*frame));
    note_message(run, message);
  }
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
  const std::string frame = net::message_frame(to_json(message));
  net::RequestHead request =
      net::connect_call("process.Process/Start", net::kConnectStreamType, token, command.user);
  request.headers.add("Connect-Timeout-Ms", std::to_string(command.limit / 1ms));

  CO_TRY_ASSIGN(const net::StreamPtr agent, co_await context.pods.dial(pod, envd::kPort));
  net::Call call(context.executor, *agent, request, frame.size());
  CO_TRY(co_await call.write(frame));
  CO_TRY(co_await call.finish());
  CO_TRY_ASSIGN(const net::ResponseHead head, co_await call.response());
  if (head.status != 200) co_return fail(Code::kInternal, "the agent answered {}", head.status);
  for (net::FrameDecoder frames(kMostFrameBytes, net::FrameDecoder::Of::kResponse);;) {
    CO_TRY_ASSIGN(const std::string_view piece, co_await call.read());
    if (piece.empty()) co_return Result<>();
    frames.feed(piece);
    CO_TRY(note_frames(run, frames));
    co_await next_turn(context.executor);  // A command may write without end.
  }
}

Task<Result<net::Response>> call_agent(const Context& context, const PodAddress& pod,
                                       std::string_view token, std::string_view method,
                                       std::string_view user, const Json& message) {
  CO_TRY_ASSIGN(const net::StreamPtr agent, co_await context.pods.dial(pod, envd::kPort));
  co_return co_await net::round_trip(*agent,
                                     net::connect_call(method, "application/json", token, user),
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

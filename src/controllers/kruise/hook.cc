#include "controllers/kruise/hook.h"

#include "base/encoding.h"
#include "base/envd.h"
#include "net/http_client.h"

namespace sandbar::kruise {
namespace {

constexpr std::string_view kHookTag = "sandbar-upgrade-hook";
constexpr size_t kKeptOutputBytes = 1024;
constexpr size_t kFrameHeadBytes = 5;
constexpr size_t kMostFrameBytes = size_t{1} << 20U;
constexpr int64_t kDefaultHookSeconds = 60;
// For the agent to kill the hook at its deadline, and say so.
constexpr Duration kHookMargin = 10s;

// What the agent's stream has told of one command.
struct HookRun {
  bool started = false;
  std::optional<int64_t> exit_code;
  std::string output;
  Json refusal;

  void note(JsonView message) {
    const JsonView event = message["event"];
    started = started || event["start"].present();
    if (event["end"].present()) exit_code = event["end"]["exitCode"].integer();
    if (message["error"].present()) refusal = message["error"].json();
    for (const auto& piece : event["data"].fields()) {
      if (const auto bytes = from_base64(JsonView(piece.value()).text())) output += *bytes;
    }
    output.erase(0, output.size() - std::min(output.size(), kKeptOutputBytes));
  }

  // Takes the whole Connect frames off the front of `bytes`.
  Result<> take_frames(std::string& bytes) {
    while (bytes.size() >= kFrameHeadBytes) {
      size_t length = 0;
      for (const unsigned char byte : bytes.substr(1, 4)) length = length << 8U | byte;
      if (length > kMostFrameBytes)
        return fail(Code::kTooLarge, "the agent sent too large a frame");
      if (bytes.size() < kFrameHeadBytes + length) break;
      TRY_ASSIGN(const Json message,
                 parse_json(std::string_view(bytes).substr(kFrameHeadBytes, length)));
      note(message);
      bytes.erase(0, kFrameHeadBytes + length);
    }
    return {};
  }
};

std::string connect_frame(const Json& message) {
  const std::string text = to_json(message);
  std::string frame(1, '\0');
  for (const unsigned shift : {24U, 16U, 8U, 0U}) frame += static_cast<char>(text.size() >> shift);
  return frame + text;
}

net::RequestHead process_call(std::string_view method, std::string_view type,
                              std::string_view token) {
  net::RequestHead request{.method = "POST", .target = fmt::format("/process.Process/{}", method)};
  request.headers.add("Host", "sandbox");
  request.headers.add("Content-Type", type);
  request.headers.add("Connect-Protocol-Version", "1");
  if (!token.empty()) request.headers.add(envd::kTokenHeader, token);
  return request;
}

Task<Result<>> stream_command(Executor& executor, net::Stream& agent, net::RequestHead request,
                              std::string frame, HookRun& run) {
  net::Call call(executor, agent, request, frame.size());
  CO_TRY(co_await call.write(frame));
  CO_TRY(co_await call.finish());
  CO_TRY_ASSIGN(const net::ResponseHead head, co_await call.response());
  if (head.status != 200) co_return fail(Code::kInternal, "the agent answered {}", head.status);
  for (std::string bytes;;) {
    CO_TRY_ASSIGN(const std::string_view piece, co_await call.read());
    if (piece.empty()) co_return Result<>();
    bytes += piece;
    CO_TRY(run.take_frames(bytes));
  }
}

Task<Result<>> run_command(const Context& context, const PodAddress& pod, std::string_view token,
                           JsonView hook, Duration limit, HookRun& run) {
  std::vector<std::string> words = hook["exec"]["command"].strings();
  const std::string_view tag = hook["tag"].text(kHookTag);
  if (words.empty()) co_return fail(Code::kInvalid, "it has no command");
  CO_TRY_ASSIGN(net::StreamPtr agent, co_await context.pods.dial(pod, envd::kPort));
  Json message = JsonObject{{"signal", "SIGNAL_SIGKILL"}};
  place(message, {"process", "tag"}) = tag;
  CO_TRY(co_await net::round_trip(*agent, process_call("SendSignal", "application/json", token),
                                  to_json(message), kMostFrameBytes));

  message = JsonObject{{"tag", tag}, {"stdin", false}};
  place(message, {"process", "cmd"}) = words.front();
  words.erase(words.begin());
  place(message, {"process", "args"}) = json_of(words);
  for (const bool as_root : {true, false}) {
    net::RequestHead request = process_call("Start", "application/connect+json", token);
    request.headers.add("Connect-Timeout-Ms", std::to_string(limit / 1ms));
    if (as_root) request.headers.add("Authorization", "Basic " + to_base64("root:"));
    run = {};
    CO_TRY_ASSIGN(agent, co_await context.pods.dial(pod, envd::kPort));
    CO_TRY(co_await stream_command(context.executor, *agent, std::move(request),
                                   connect_frame(message), run));
    if (run.started || JsonView(run.refusal)["code"].text() != "permission_denied") break;
  }
  co_return Result<>();
}

}  // namespace

Task<Result<>> run_hook(Context context, PodAddress pod, std::string token, Json hook) {
  int64_t seconds = JsonView(hook)["timeoutSeconds"].integer();
  seconds = seconds > 0 ? std::min<int64_t>(seconds, int64_t{24} * 3600) : kDefaultHookSeconds;
  const Duration limit = std::chrono::seconds(seconds);
  HookRun run;
  const Result<> talked =
      co_await with_timeout(context.executor, limit + kHookMargin, "wait for its end",
                            run_command(context, pod, token, hook, limit, run));
  const JsonView refusal(run.refusal);
  std::string cause = "the agent did not say how it ended";
  if (refusal["code"].text() == "deadline_exceeded") {
    cause = fmt::format("it was killed after {} s", seconds);
  } else if (run.exit_code == 0) {
    co_return Result<>();
  } else if (run.exit_code) {
    cause = fmt::format("exit code {}", *run.exit_code);
  } else if (!talked) {
    cause = talked.error().message;
  } else if (refusal.present()) {
    cause = "the agent says " + quote(refusal["message"].text());
  }
  if (!trim(run.output).empty())
    cause += ", with the output " + quote(trim(run.output), kKeptOutputBytes);
  co_return Error{Code::kInternal, std::move(cause)};
}

}  // namespace sandbar::kruise

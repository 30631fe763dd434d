#include "controllers/kruise/hook.h"

#include "controllers/agent_commands.h"

namespace sandbar::kruise {
namespace {

constexpr std::string_view kHookTag = "sandbar-upgrade-hook";
constexpr int64_t kDefaultHookSeconds = 60;
// For the agent to kill the hook at its deadline, and say so.
constexpr Duration kHookMargin = 10s;

Task<Result<>> run_command(const Context& context, const PodAddress& pod, std::string_view token,
                           JsonView hook, Duration limit, CommandRun& run) {
  AgentCommand command{.words = hook["exec"]["command"].strings(),
                       .tag = std::string(hook["tag"].text(kHookTag)),
                       .limit = limit};
  if (command.words.empty()) co_return fail(Code::kInvalid, "it has no command");
  Json message = JsonObject{{"signal", "SIGNAL_SIGKILL"}};
  place(message, {"process", "tag"}) = command.tag;
  CO_TRY(co_await call_agent(context, pod, token, "process.Process/SendSignal", "", message));

  for (const bool as_root : {true, false}) {
    command.user = as_root ? "root" : "";
    run = {};
    CO_TRY(co_await run_agent_command(context, pod, token, command, run));
    if (run.started || JsonView(run.refusal)["code"].text() != "permission_denied") break;
  }
  co_return Result<>();
}

}  // namespace

Task<Result<>> run_hook(Context context, PodAddress pod, std::string token, Json hook) {
  int64_t seconds = JsonView(hook)["timeoutSeconds"].integer();
  seconds = seconds > 0 ? std::min<int64_t>(seconds, int64_t{24} * 3600) : kDefaultHookSeconds;
  const Duration limit = std::chrono::seconds(seconds);
  CommandRun run;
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
    cause += ", with the output " + quote(trim(run.output), CommandRun::kKeptOutputBytes);
  co_return Error{Code::kInternal, std::move(cause)};
}

}  // namespace sandbar::kruise

#include "agent/template_start.h"

#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>

#include "agent/bounds.h"
#include "agent/message.h"
#include "agent/reply.h"
#include "agent/waits.h"
#include "agent/wiring.h"

namespace sandbar::agent {
namespace {

constexpr Duration kLongestStartWait = 60s;
constexpr Duration kFirstReadyPause = 10ms;
constexpr Duration kLongestReadyPause = 250ms;
constexpr size_t kQuotedOutputBytes = 1024;

constexpr std::string_view kTemplateShape = R"({"envVars": {"*": ""}, "user": "", "workdir": "",
    "start": {"envVars": {"*": ""}, "user": "", "workdir": "", "command": "", "ready": ""}})";

std::string ending_of(int wait_status, std::string_view output) {
  std::string text = WIFEXITED(wait_status)
                         ? fmt::format("exit status {}", WEXITSTATUS(wait_status))
                         : fmt::format("signal {}", WTERMSIG(wait_status));
  output = trim(output.substr(output.size() - std::min(output.size(), kQuotedOutputBytes)));
  return output.empty() ? text : fmt::format("{}\n{}", text, output);
}

}  // namespace

Task<Result<>> TemplateStart::serve(net::Exchange& exchange) {
  CO_TRY_ASSIGN(const std::string body, co_await exchange.read_body(kMaxMessageBytes));
  CO_TRY_ASSIGN(const Json json, parse_message(body, kTemplateShape));
  const JsonView message(json);
  CO_TRY(settings_.take_template(message));
  if (message["start"].present() && !std::exchange(begun_, true)) {
    state_ = template_protocol::kStarting;
    if (const Result<> begun = begin(message["start"]); !begun) {
      settle(template_protocol::kFailed, "the start command cannot run: " + begun.error().message);
    }
  }
  if (state_ == template_protocol::kStarting) {
    const auto asked = parse_number<uint32_t>(exchange.request().parameter("wait").value_or(""));
    const Duration wait = std::min<Duration>(asked.value_or(0) * 1ms, kLongestStartWait);
    co_await either(loop_, notified(settled_), sleep_for(loop_, wait));
  }
  JsonObject answer{{"state", state_},
                    {"message", message_},
                    {"output", output_.substr(output_.size() - std::exchange(unsent_, 0))}};
  // A user that is missing is for the command that needs it to report.
  if (const Result<Caller> caller = settings_.caller("")) {
    answer["environment"] = json_of(settings_.environment_for(caller->account, StringMap()));
  }
  co_await reply(exchange, 200, to_json(answer));
  co_return Result<>();
}

Result<> TemplateStart::begin(JsonView start) {
  // In a pool it runs before there is an owner, so it never has an owner's variables.
  Settings own = settings_.without_init();
  TRY(own.take_template(start));
  TRY_ASSIGN(const Caller caller, own.caller(""));
  Launch launch{.environment = own.environment_for(caller.account, {}), .account = caller.account};
  launch.environment.try_emplace("E2B_SANDBOX", "true");
  TRY_ASSIGN(launch.cwd, caller.resolve(""));
  Launch check = launch;
  check.argv = template_protocol::shell_command(start["ready"].text());

  if (!start["command"].text().empty()) {
    TRY_ASSIGN(Wiring wiring, wire_pipes(launch.account, false));
    TRY_ASSIGN(auto output, net::AsyncFd::adopt(loop_, std::move(wiring.output)));
    launch.argv = template_protocol::shell_command(start["command"].text());
    launch.stdio = {wiring.child[0].get(), wiring.child[1].get(), wiring.child[1].get()};
    TRY_ASSIGN(const pid_t pid, spawn(launch));
    reaper_.on_exit(pid, [this](int status) { tasks_.spawn(report_exit(status)); });
    tasks_.spawn(keep_output(std::move(output)));
  }
  if (start["ready"].text().empty()) {
    settle(template_protocol::kReady, "");
  } else {
    tasks_.spawn(await_ready(std::move(check)));
  }
  return {};
}

Task<> TemplateStart::keep_output(net::AsyncFd pipe) {
  Pacer pacer(loop_);
  std::string buffer(4 * kKibibyte, '\0');
  for (;;) {
    const ssize_t count = ::read(pipe.get(), buffer.data(), buffer.size());
    if (count < 0 && (errno == EAGAIN || errno == EINTR)) {
      co_await pipe.readable();
      continue;
    }
    if (count <= 0) co_return;
    if (state_ == template_protocol::kStarting) {
      output_.append(buffer, 0, count);
      output_.erase(0, output_.size() - std::min(output_.size(), kKeptOutputBytes));
      unsent_ = std::min(unsent_ + count, output_.size());
    }
    co_await pacer.breathe();
  }
}

// One that ends well may have left a daemon behind, so only a failure settles anything.
Task<> TemplateStart::report_exit(int wait_status) {
  if (wait_status == 0) co_return;
  co_await sleep_for(loop_, kFirstReadyPause);  // For the last of its output.
  settle(template_protocol::kFailed,
         "the start command failed: " + ending_of(wait_status, output_));
}

Task<> TemplateStart::await_ready(Launch check) {
  const Time deadline = loop_.now() + kReadyTime;
  Duration pause = kFirstReadyPause;
  while (state_ == template_protocol::kStarting) {
    const auto ran = co_await checks_.run(check, std::max<Duration>(deadline - loop_.now(), 1s));
    if (state_ != template_protocol::kStarting) co_return;
    if (ran && ran->wait_status == 0) co_return settle(template_protocol::kReady, "");
    message_ = "the ready command has not succeeded: " +
               (ran ? ending_of(ran->wait_status, ran->output + ran->errors) : ran.error().message);
    if (loop_.now() >= deadline) {
      co_return settle(template_protocol::kFailed,
                       fmt::format("after {} minutes, {}", kReadyTime / 1min, message_));
    }
    co_await sleep_for(loop_, pause);
    pause = std::min(pause * 3 / 2, kLongestReadyPause);
  }
}

void TemplateStart::settle(std::string_view state, std::string message) {
  if (state_ != template_protocol::kStarting) return;
  state_ = state;
  message_ = std::move(message);
  settled_.notify();
}

}  // namespace sandbar::agent

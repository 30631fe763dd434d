#include "cli/sandboxes/remote_program.h"

#include <csignal>
#include <cstring>

#include "base/async.h"
#include "base/encoding.h"
#include "base/printable.h"

namespace sandbar::cli {
namespace {

// The agent is asked for a sign of life three times as often.
constexpr Duration kLongestSilence = 150s;

Json size_of_terminal(winsize size) {
  return JsonObject{{"size", JsonObject{{"rows", size.ws_row}, {"cols", size.ws_col}}}};
}

// The agent names a signal only in words: "signal: killed".
int exit_code_in(JsonView end) {
  if (end["exited"].flag()) return static_cast<int>(end["exitCode"].integer() & 0xFF);
  const std::string_view status = trim(cut(cut(end["status"].text(), ':').second, '(').first);
  for (int number = 1; number < NSIG; ++number) {
    const char* known = ::sigdescr_np(number);
    if (known != nullptr && equal_ignoring_case(status, known)) return 128 + number;
  }
  return 255;
}

}  // namespace

Task<Result<RemoteProgram>> RemoteProgram::start(RemoteSandbox& sandbox,
                                                 const ProgramOrder& order) {
  Json message = JsonObject{{"stdin", order.takes_input}};
  place(message, {"process", "cmd"}) = order.words.front();
  place(message, {"process", "args"}) = JsonArray(order.words.begin() + 1, order.words.end());
  place(message, {"process", "envs"}) = json_of(order.variables);
  if (!order.workdir.empty()) place(message, {"process", "cwd"}) = order.workdir;
  if (order.terminal) place(message, {"pty"}) = size_of_terminal(*order.terminal);
  net::RequestHead request =
      sandbox.call_head("process.Process/Start", net::kConnectStreamType, order.user);
  request.headers.set("Keepalive-Ping-Interval", std::to_string(kLongestSilence / 3s));
  if (order.timeout > 0s) {
    request.headers.set("Connect-Timeout-Ms", std::to_string((order.timeout + 999us) / 1ms));
  }
  const Time began = sandbox.loop().now();
  CO_TRY_ASSIGN(
      ApiClient::Reading reading,
      co_await sandbox.agent().open(std::move(request), net::message_frame(to_json(message)), 200));
  RemoteProgram program(sandbox, std::move(reading), order.terminal.has_value());
  if (order.timeout > 0s) program.deadline_ = began + order.timeout;
  CO_TRY_ASSIGN(const Json first, co_await program.next_event());
  program.pid_ = JsonView(first)["start"]["pid"].integer();
  co_return std::move(program);
}

Task<Result<Json>> RemoteProgram::next_event() {
  for (;;) {
    CO_TRY_ASSIGN(const auto frame, frames_.next());
    if (frame) {
      CO_TRY_ASSIGN(const Json message, parse_json(*frame));
      if (JsonView(message)["event"].present()) co_return JsonView(message)["event"].json();
      const JsonView error = JsonView(message)["error"];
      co_return Error{error["code"].text() == "deadline_exceeded" ? Code::kTimeout : Code::kInvalid,
                      printable(error["message"].text("the agent ended the stream"))};
    }
    const Result<std::string_view> piece =
        co_await with_timeout(sandbox_->loop(), kLongestSilence, "read", reading_.call->read());
    if (!piece || piece->empty()) {
      co_return fail(Code::kUnavailable,
                     "lost the connection to the command. If `sandbar ls` shows {} running, the "
                     "command may be too; else it was killed or paused, or its time was up",
                     sandbox_->id());
    }
    frames_.feed(*piece);
  }
}

Task<Result<RemoteProgram::Output>> RemoteProgram::read() {
  for (;;) {
    const Result<Json> event = co_await next_event();
    if (event.failed_with(Code::kTimeout)) {
      timed_out_ = true;
      co_return Output();
    }
    CO_TRY(event);
    if (const JsonView end = JsonView(*event)["end"]; end.present()) {
      exit_code_ = exit_code_in(end);
      timed_out_ = exit_code_ == 128 + SIGKILL && deadline_ && sandbox_->loop().now() >= *deadline_;
      co_return Output();
    }
    for (const auto& [stream, piece] : JsonView(*event)["data"].fields()) {
      Output output{.is_error = stream == "stderr"};
      CO_TRY_ASSIGN(output.bytes, from_base64(JsonView(piece).text()));
      if (!output.bytes.empty()) co_return output;
    }
  }
}

Json RemoteProgram::selector() const { return JsonObject{{"process", JsonObject{{"pid", pid_}}}}; }

Task<Result<>> RemoteProgram::feed(net::Stream& source) {
  ApiClient& agent = sandbox_->agent();
  CO_TRY_ASSIGN(const ApiClient::Reading sent,
                co_await agent.send(
                    sandbox_->call_head("process.Process/StreamInput", net::kConnectStreamType),
                    std::nullopt));
  Json message = JsonObject{{"start", selector()}};
  for (std::string buffer(size_t{64} << 10U, '\0');;) {
    CO_TRY(co_await sent.call->write(net::message_frame(to_json(message))));
    CO_TRY_ASSIGN(const size_t count, co_await source.read(buffer));
    if (count == 0) break;
    message = Json();
    place(message, {"data", "input", on_terminal_ ? "pty" : "stdin"}) =
        to_base64(std::string_view(buffer).substr(0, count));
  }
  CO_TRY(co_await sent.call->finish());
  // It answers once the program has taken all, however long that is.
  CO_TRY(co_await sent.call->response());
  if (!on_terminal_) CO_TRY(co_await sandbox_->call("process.Process/CloseStdin", selector(), ""));
  co_return Result<>();
}

Task<Result<Json>> RemoteProgram::resize(winsize size) {
  Json message = selector();
  place(message, {"pty"}) = size_of_terminal(size);
  return sandbox_->call("process.Process/Update", message);
}

Task<Result<Json>> RemoteProgram::terminate(bool by_force) {
  Json message = selector();
  place(message, {"signal"}) = by_force ? "SIGNAL_SIGKILL" : "SIGNAL_SIGTERM";
  return sandbox_->call("process.Process/SendSignal", message);
}

}  // namespace sandbar::cli

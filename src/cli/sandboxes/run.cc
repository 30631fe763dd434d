#include <csignal>

#include "cli/commands.h"
#include "cli/console.h"
#include "cli/process.h"
#include "cli/sandboxes/remote_program.h"
#include "cli/sandboxes/stdio.h"

namespace sandbar::cli {
namespace {

// The sandbox of `run` has only this long, renewed, so that it soon ends if we are killed.
constexpr Duration kLease = 5min;

struct RunOptions {
  std::string id;
  SandboxOrder sandbox{.timeout = kLease};
  ProgramOrder program;
  bool terminal = false;
};

// Joins a program to this process's input, output and signals.
class Attachment {
 public:
  Attachment(net::Loop& loop, RemoteProgram& program) : loop_(loop), program_(program) {}

  Task<Result<int>> run(const ProgramOrder& order, net::AsyncFd& signals) {
    std::optional<RawTerminal> raw;
    if (order.terminal && order.takes_input) raw.emplace();
    TaskGroup beside;
    if (order.takes_input) {
      CO_TRY_ASSIGN(net::StreamPtr input, standard_input(loop_));
      beside.spawn(pass_input(std::move(input)));
    }
    co_return co_await first_of(loop_, pass_output(), pass_signals(signals, order));
  }

 private:
  // A program need not read all of its input, and the output tells of a lost sandbox.
  Task<> pass_input(net::StreamPtr input) { std::ignore = co_await program_.feed(*input); }

  Task<Result<int>> pass_output() {
    for (;;) {
      CO_TRY_ASSIGN(RemoteProgram::Output output, co_await program_.read());
      if (output.bytes.empty()) co_return program_.exit_code();
      const int fd = output.is_error ? STDERR_FILENO : STDOUT_FILENO;
      const Result<> written = co_await write_aside(loop_, fd, std::move(output.bytes));
      if (written) continue;
      std::ignore = co_await program_.terminate(true);
      if (written.error().os_error == EPIPE) co_return 128 + SIGPIPE;
      co_return written.error().within("write the output");
    }
  }

  // The first signal asks the program to end, and the second ends it.
  Task<Result<int>> pass_signals(net::AsyncFd& signals, const ProgramOrder& order) {
    for (bool asked = false;;) {
      const int number = co_await next_signal(signals);
      if (number == SIGWINCH) {
        if (order.terminal) std::ignore = co_await program_.resize(terminal_size());
        continue;
      }
      const bool by_force = std::exchange(asked, true) || number == SIGHUP;
      std::ignore = co_await with_timeout(loop_, 5s, "signal", program_.terminate(by_force));
      if (by_force) co_return 128 + SIGKILL;
    }
  }

  net::Loop& loop_;
  RemoteProgram& program_;
};

Task<Result<int>> run_attached(RemoteSandbox& sandbox, const ProgramOrder& order,
                               net::AsyncFd& signals) {
  Result<RemoteProgram> program =
      co_await unless_interrupted(sandbox.loop(), signals, RemoteProgram::start(sandbox, order));
  if (!program) {
    const std::string& why = program.error().message;
    if (!program.failed_with(Code::kInvalid) || !why.starts_with("run ")) {
      co_return program.error();
    }
    const bool missing = why.ends_with("No such file or directory");
    const char* hint = ". A line for a shell goes after `sh -c`, and an image after --template";
    CO_TRY(write_all(STDERR_FILENO, fmt::format("sandbar: {}{}\n", why, missing ? hint : "")));
    co_return missing ? RemoteProgram::kNoSuchProgram : RemoteProgram::kCannotRun;
  }
  Attachment attachment(sandbox.loop(), *program);
  co_return co_await attachment.run(order, signals);
}

Task<> renew_lease(RemoteSandbox& sandbox) {
  const Json longer = JsonObject{{"duration", kLease / 1s}};
  for (;;) {
    co_await sleep_for(sandbox.loop(), kLease / 5);
    std::ignore = co_await sandbox.ask("refreshes", longer);
  }
}

Task<Result<int>> run_in_new(ApiClient api, const RunOptions& options, net::AsyncFd& signals) {
  CO_TRY_ASSIGN(RemoteSandbox sandbox,
                co_await unless_interrupted(api.loop(), signals,
                                            RemoteSandbox::create(api, options.sandbox)));
  TaskGroup renewal;
  renewal.spawn(renew_lease(sandbox));
  const Result<int> exit_code = co_await run_attached(sandbox, options.program, signals);
  std::ignore =
      co_await unless_interrupted(api.loop(), signals, sandbox.kill());  // Else its lease ends it.
  co_return exit_code;
}

Task<Result<int>> run_in_present(ApiClient api, const RunOptions& options, net::AsyncFd& signals) {
  CO_TRY_ASSIGN(RemoteSandbox sandbox,
                co_await unless_interrupted(api.loop(), signals,
                                            RemoteSandbox::find_running(api, options.id)));
  co_return co_await run_attached(sandbox, options.program, signals);
}

Result<> settle_program(RunOptions& options) {
  ProgramOrder& order = options.program;
  if (order.words.empty() && !order.takes_input) {
    return fail(Code::kInvalid, "give a command to run, or -it for a shell");
  }
  if (order.words.empty()) {
    order.words = {"sh", "-c", "command -v bash >/dev/null && exec bash -l; exec sh -l"};
  }
  for (const std::string& word : order.words) {
    if (to_valid_utf8(word) != word) return fail(Code::kInvalid, "{} is not UTF-8", quote(word));
  }
  if (!options.terminal) return {};
  if (order.takes_input && ::isatty(STDIN_FILENO) == 0) {
    return fail(Code::kInvalid, "the input is not a terminal: leave out -t");
  }
  order.terminal = terminal_size();
  order.variables.emplace("TERM", "xterm-256color");
  return {};
}

using Runner = Task<Result<int>> (*)(ApiClient, const RunOptions&, net::AsyncFd&);

Result<int> run_with(Runner runner, RunOptions& options) {
  TRY(settle_program(options));
  TRY_ASSIGN(Fd caught, catch_stop_signals({SIGHUP, SIGWINCH}));
  net::Loop loop;
  TRY_ASSIGN(net::AsyncFd signals, net::AsyncFd::adopt(loop, std::move(caught)));
  TRY_ASSIGN(ApiClient api, ApiClient::from_environment(loop));
  return run_to_end(loop, runner(std::move(api), options, signals));
}

Command program_command(std::string name, std::string summary, Runner runner) {
  const auto options = std::make_shared<RunOptions>();
  ProgramOrder& program = options->program;
  std::vector<Flag> flags =
      runner == run_in_new ? flags_for(options->sandbox) : std::vector{sandbox_flag(options->id)};
  flags.insert(flags.end(),
               {flag("-i,--interactive", "Pass on standard input", program.takes_input),
                flag("-t,--tty", "Give it a terminal", options->terminal),
                pairs_flag("-e,--env", "NAME=VALUE, or a NAME of ours", program.variables, true),
                flag("-u,--user", "Run it as this user", program.user),
                flag("-w,--workdir", "Run it in this folder", program.workdir),
                flag("--timeout", "Kill it after this long, such as 30s", program.timeout)});
  if (runner == run_in_new) flags.push_back(ignored_switch("--rm"));
  return {
      .name = std::move(name),
      .summary = std::move(summary),
      .flags = std::move(flags),
      .run_program = [options, runner] { return run_with(runner, *options); },
      .take_program =
          [options](std::vector<std::string> words) { options->program.words = std::move(words); }};
}

}  // namespace

std::vector<Command> program_commands() {
  return {
      program_command("run", "Run the COMMAND after the flags in a fresh sandbox, then end that",
                      run_in_new),
      program_command("exec", "Run the COMMAND after the id in that sandbox", run_in_present)};
}

}  // namespace sandbar::cli

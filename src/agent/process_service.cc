#include "agent/process_service.h"

#include <unistd.h>

#include <algorithm>
#include <csignal>

#include "agent/bounds.h"
#include "agent/message.h"
#include "base/encoding.h"

namespace sandbar::agent {
namespace {

bool selects(JsonView selector, pid_t pid, std::string_view tag) {
  if (selector["pid"].present()) return uint32_of(selector["pid"]) == static_cast<uint32_t>(pid);
  return !tag.empty() && selector["tag"].text() == tag;
}

Result<winsize> window_size(JsonView pty) {
  const uint32_t rows = uint32_of(pty["size"]["rows"]).value_or(24);
  const uint32_t columns = uint32_of(pty["size"]["cols"]).value_or(80);
  if (!std::in_range<uint16_t>(std::max(rows, columns))) {
    return fail(Code::kInvalid, "a terminal has at most 65535 rows and columns");
  }
  return winsize{.ws_row = static_cast<uint16_t>(rows), .ws_col = static_cast<uint16_t>(columns)};
}

Result<Launch> launch_of(const Settings& settings, const Call& call) {
  const JsonView config = call.message["process"];
  TRY_ASSIGN(const Caller caller, settings.caller(call.head));
  Launch launch{.argv = config["args"].strings(), .account = caller.account};
  launch.on_terminal = call.message["pty"].present();
  if (config["cmd"].text().empty()) return fail(Code::kInvalid, "process.cmd is required");
  launch.argv.insert(launch.argv.begin(), config["cmd"].string());
  for (const std::string& word : launch.argv) {
    if (word.find('\0') != std::string::npos) {
      return fail(Code::kInvalid, "argument {} holds a NUL byte", quote(word));
    }
  }
  const StringMap variables = config["envs"].string_map();
  TRY(check_variables(variables));
  launch.environment = settings.environment_for(caller.account, variables);
  TRY_ASSIGN(launch.cwd, caller.resolve(config["cwd"].text()));
  // Accounts such as "nobody" have no home, and nobody asked for one.
  if (config["cwd"].text().empty() && caller.workdir.empty() &&
      ::access(launch.cwd.c_str(), F_OK) != 0) {
    launch.cwd = "/";
  }
  return launch;
}

Result<Wiring> wiring_of(const Launch& launch, JsonView request) {
  if (!launch.on_terminal) return wire_pipes(launch.account, request["stdin"].flag(true));
  TRY_ASSIGN(const winsize size, window_size(request["pty"]));
  return wire_terminal(launch.account, size);
}

}  // namespace

std::vector<Method> ProcessService::methods() {
  constexpr std::string_view kKeepalive = R"({"event":{"keepalive":{}}})";
  constexpr std::string_view kStart = R"({"process": {"cmd": "", "args": [""], "envs": {"*": ""},
      "cwd": ""}, "pty": {"size": {"*": 0}}, "tag": "", "stdin": true})";
  constexpr std::string_view kSelect = R"({"process": {"pid": 0, "tag": ""},
      "pty": {"size": {"*": 0}}, "input": {"stdin": "", "pty": ""}})";
  constexpr std::string_view kStreamInput = R"({"start": {"process": {"pid": 0, "tag": ""}},
      "data": {"input": {"stdin": "", "pty": ""}}})";
  const auto bound = [this](auto member) { return std::bind_front(member, this); };
  return {
      {.path = "/process.Process/Start",
       .shape = kStart,
       .server_stream = bound(&ProcessService::start),
       .keepalive = kKeepalive},
      {.path = "/process.Process/Connect",
       .shape = kSelect,
       .server_stream = bound(&ProcessService::connect),
       .keepalive = kKeepalive},
      {.path = "/process.Process/StreamInput",
       .shape = kStreamInput,
       .client_stream = bound(&ProcessService::stream_input)},
      {"/process.Process/List", "{}", bound(&ProcessService::list)},
      {"/process.Process/Update", kSelect, bound(&ProcessService::update)},
      {"/process.Process/SendInput", kSelect, bound(&ProcessService::send_input)},
      {"/process.Process/CloseStdin", kSelect, bound(&ProcessService::close_stdin)},
      {"/process.Process/SendSignal", kSelect, bound(&ProcessService::send_signal)},
  };
}

Result<> ProcessService::check_room(bool on_terminal) const {
  if (commands_.size() >= kMaxCommands) {
    return fail(Code::kExhausted, "the sandbox already runs {} commands", kMaxCommands);
  }
  if (on_terminal && std::cmp_greater_equal(std::ranges::count_if(commands_, &Command::on_terminal),
                                            kMaxTerminals)) {
    return fail(Code::kExhausted, "the sandbox already has {} terminals", kMaxTerminals);
  }
  return {};
}

Result<std::shared_ptr<Process>> ProcessService::run(const Call& call) {
  Command command{.tag = call.message["tag"].string(), .config = call.message["process"].json()};
  if (command.tag.size() > kMaxTagBytes) {
    return fail(Code::kInvalid, "a tag has at most {} bytes", kMaxTagBytes);
  }
  TRY_ASSIGN(Launch launch, launch_of(settings_, call));
  command.on_terminal = launch.on_terminal;
  TRY(check_room(command.on_terminal));
  TRY_ASSIGN(Wiring wiring, wiring_of(launch, call.message));
  // Its first word alone, in case a client has sent a whole command line.
  StringMap fields{{"program", std::string(cut(launch.argv.front(), ' ').first)},
                   {"user", launch.account.name}};
  auto started = Process::start(loop_, reaper_, std::move(launch), std::move(wiring));
  if (!started) {
    journal_.note("error", "process", "Process did not start", std::move(fields));
    return started;
  }
  const std::shared_ptr<Process>& process = *started;
  fields["pid"] = std::to_string(process->pid());
  journal_.note("info", "process", command.on_terminal ? "Terminal started" : "Process started",
                std::move(fields));
  if (call.timeout) process->kill_after(running_time_, *call.timeout);
  command.process = process;
  tasks_.spawn(keep(std::move(command)));
  return process;
}

Task<> ProcessService::keep(Command command) {
  const auto kept = commands_.insert(commands_.end(), std::move(command));
  Process& process = *kept->process;
  co_await process.until_ended();
  exits_.push_back({process.pid(), kept->tag, process.wait_status().value_or(0), loop_.now()});
  journal_.note(exits_.back().wait_status == 0 ? "info" : "warn", "process", "Process ended",
                {{"pid", std::to_string(process.pid())},
                 {"status", describe_exit(exits_.back().wait_status)}});
  forget_old_exits();
  co_await process.until_silent();
  commands_.erase(kept);
}

void ProcessService::forget_old_exits() {
  const Time oldest = loop_.now() - kExitMemoryTime;
  std::erase_if(exits_, [oldest](const Exit& exit) { return exit.time < oldest; });
  if (exits_.size() > kMaxRememberedExits) exits_.erase(exits_.begin());
}

Result<ProcessService::Command> ProcessService::find(JsonView selector) const {
  if (!selector["pid"].present() && !selector["tag"].present()) {
    return fail(Code::kInvalid, "process must have a pid or a tag");
  }
  const auto found = std::find_if(commands_.rbegin(), commands_.rend(), [&](const Command& one) {
    return !one.process->ended() && selects(selector, one.process->pid(), one.tag);
  });
  if (found != commands_.rend()) {
    return Command{.process = found->process, .on_terminal = found->on_terminal};
  }
  if (const auto pid = uint32_of(selector["pid"])) {
    return fail(Code::kNotFound, "process with pid {} not found", *pid);
  }
  return fail(Code::kNotFound, "process with tag {} not found", quote(selector["tag"].text()));
}

Task<Result<>> ProcessService::start(const Call& call, Outbox& outbox) {
  CO_TRY_ASSIGN(const auto process, run(call));
  co_return co_await process->follow(outbox);
}

Task<Result<>> ProcessService::connect(const Call& call, Outbox& outbox) {
  const JsonView selector = call.message["process"];
  auto command = find(selector);
  if (command.failed_with(Code::kNotFound)) {
    co_await next_turn(loop_);  // One that has only just ended is then among the exits.
    forget_old_exits();
    const auto exit = std::find_if(exits_.rbegin(), exits_.rend(), [&](const Exit& one) {
      return selects(selector, one.pid, one.tag);
    });
    if (exit != exits_.rend()) {
      outbox.push(start_event(exit->pid) + end_event(exit->wait_status));
      co_return {};
    }
  }
  if (!command) co_return command.error();
  co_return co_await command->process->follow(outbox);
}

Task<Answer> ProcessService::list(const Call& /*call*/) {
  Json answer;
  JsonArray& running = place_array(answer, {"processes"});
  for (const Command& command : commands_) {
    if (command.process->wait_status()) continue;
    JsonObject& info = running.emplace_back(JsonObject()).get_object();
    info["config"] = command.config;
    info["pid"] = command.process->pid();
    if (!command.tag.empty()) info["tag"] = command.tag;
  }
  co_return to_json(answer);
}

Task<Answer> ProcessService::update(const Call& call) {
  CO_TRY_ASSIGN(const Command command, find(call.message["process"]));
  if (!call.message["pty"].present() || command.process->wait_status()) co_return kEmptyMessage;
  if (!command.on_terminal) co_return fail(Code::kInternal, "the command has no terminal");
  CO_TRY_ASSIGN(const winsize size, window_size(call.message["pty"]));
  CO_TRY(resize_terminal(command.process->input().fd(), size));
  co_return kEmptyMessage;
}

Task<Result<>> ProcessService::write_input(const Command& command, JsonView input) {
  if (input["pty"].present() == input["stdin"].present()) {
    co_return fail(Code::kInvalid, "input must have either stdin or pty");
  }
  const std::string_view kind = command.on_terminal ? "pty" : "stdin";
  if (!input[kind].present()) {
    co_return fail(Code::kInternal, "the input of command {} is its {}", command.process->pid(),
                   kind);
  }
  CO_TRY_ASSIGN(const std::string bytes, from_base64(input[kind].text()));
  co_return co_await command.process->input().write(bytes);
}

Task<Answer> ProcessService::send_input(const Call& call) {
  CO_TRY_ASSIGN(const Command command, find(call.message["process"]));
  CO_TRY(co_await write_input(command, call.message["input"]));
  co_return kEmptyMessage;
}

Task<Result<>> ProcessService::stream_input(MessageReader& reader) {
  Command command;
  for (;;) {
    CO_TRY_ASSIGN(const auto next, co_await reader.next());
    if (!next) co_return {};
    const JsonView message(*next);
    if (message["start"].present()) {
      CO_TRY_ASSIGN(command, find(message["start"]["process"]));
    } else if (message["data"].present()) {
      if (!command.process) co_return fail(Code::kInvalid, "data came before start");
      CO_TRY(co_await write_input(command, message["data"]["input"]));
    }
    co_await next_turn(loop_);
  }
}

Task<Answer> ProcessService::close_stdin(const Call& call) {
  CO_TRY_ASSIGN(const Command command, find(call.message["process"]));
  if (command.on_terminal) {
    co_return fail(Code::kInvalid, "a terminal's input cannot be closed: send Ctrl+D (0x04)");
  }
  co_await command.process->input().finish();
  co_return kEmptyMessage;
}

Task<Answer> ProcessService::send_signal(const Call& call) {
  CO_TRY_ASSIGN(const Command command, find(call.message["process"]));
  const JsonView signal = call.message["signal"];
  if (signal.text() == "SIGNAL_SIGKILL" || signal.integer() == SIGKILL) {
    CO_TRY(co_await command.process->kill());
  } else if (signal.text() != "SIGNAL_SIGTERM" && signal.integer() != SIGTERM) {
    co_return fail(Code::kInvalid, "signal must be SIGNAL_SIGKILL or SIGNAL_SIGTERM");
  } else if (::kill(-command.process->pid(), SIGTERM) != 0 && errno != ESRCH) {
    co_return os_fail("signal command {}", command.process->pid());
  }
  co_return kEmptyMessage;
}

}  // namespace sandbar::agent

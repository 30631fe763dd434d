#include "agent/process.h"

#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>

#include "agent/bounds.h"
#include "agent/frames.h"
#include "agent/waits.h"
#include "base/encoding.h"
#include "base/json.h"

namespace sandbar::agent {
namespace {

// The most that can have been written to a pipe or a terminal and not yet read.
size_t capacity_of(int fd) {
  const int pipe_size = ::fcntl(fd, F_GETPIPE_SZ);
  return pipe_size > 0 ? pipe_size : 256 * kKibibyte;
}

}  // namespace

// In the words of Go, which clients know from E2B's agent.
std::string describe_exit(int status) {
  if (WIFEXITED(status)) return fmt::format("exit status {}", WEXITSTATUS(status));
  const char* known = ::sigdescr_np(WTERMSIG(status));
  return fmt::format(
      "signal: {}{}",
      known != nullptr ? to_lower(known) : fmt::format("signal {}", WTERMSIG(status)),
      WCOREDUMP(status) ? " (core dumped)" : "");
}

std::string start_event(pid_t pid) {
  return message_frame(fmt::format(R"({{"event":{{"start":{{"pid":{}}}}}}})", pid));
}

std::string end_event(int wait_status) {
  const bool exited = WIFEXITED(wait_status);
  Json message;
  JsonObject& end = place(message, {"event", "end"}).emplace_object();
  end["exitCode"] = exited ? WEXITSTATUS(wait_status) : -1;
  end["exited"] = exited;
  end["status"] = describe_exit(wait_status);
  if (wait_status != 0) end["error"] = describe_exit(wait_status);
  return message_frame(to_json(message));
}

Process::Process(net::Loop& loop) : loop_(loop), changed_(loop), input_(loop), audience_(loop) {}

Result<std::shared_ptr<Process>> Process::start(net::Loop& loop, Reaper& reaper, Launch launch,
                                                Wiring wiring) {
  // All that can fail comes before the program runs.
  auto process = std::make_shared<Process>(loop);
  TRY(process->adopt(launch.on_terminal ? "pty" : "stdout", std::move(wiring.output)));
  if (wiring.errors) TRY(process->adopt("stderr", std::move(wiring.errors)));
  if (wiring.input) {
    TRY_ASSIGN(auto input, net::AsyncFd::adopt(loop, std::move(wiring.input)));
    process->input_.open(std::move(input));
  }
  launch.stdio = {wiring.child[0].get(), wiring.child[1].get(), wiring.child[2].get()};
  launch.mark = process->family_.mark = new_mark(loop);
  TRY_ASSIGN(process->family_.leader, spawn(launch));

  if (launch.on_terminal) process->terminal_far_side_ = std::move(wiring.child[0]);
  reaper.on_exit(process->pid(), [process](int status) {
    process->wait_status_ = status;
    process->tasks_.spawn(process->see_out());
  });
  for (Output& output : process->outputs_) process->tasks_.spawn(process->pump(output));
  return process;
}

Result<> Process::adopt(std::string_view name, Fd output) {
  TRY_ASSIGN(auto fd, net::AsyncFd::adopt(loop_, std::move(output)));
  outputs_.push_back({name, std::move(fd)});
  return {};
}

Task<Result<>> Process::follow(Outbox& outbox) {
  const auto keep = shared_from_this();
  outbox.push(start_event(pid()));
  co_return co_await audience_.join(outbox);
}

// Passes on one chunk, and adds its size to `total`. What nobody follows is dropped.
Process::Flow Process::forward(const Output& output, size_t& total) {
  if (!output.fd) return Flow::kEnded;
  std::array<char, kOutputChunkBytes> buffer;
  const ssize_t count = ::read(output.fd->get(), buffer.data(), buffer.size());
  if (count <= 0) return count < 0 && errno == EAGAIN ? Flow::kDry : Flow::kEnded;
  total += count;
  if (!audience_.empty()) {
    audience_.send(message_frame(fmt::format(R"({{"event":{{"data":{{"{}":"{}"}}}}}})", output.name,
                                             to_base64({buffer.begin(), buffer.begin() + count}))));
  }
  return Flow::kData;
}

// Goes on after the exit, so that a job left in the background gets no SIGPIPE.
Task<> Process::pump(Output& output) {
  size_t total = 0;
  for (Flow flow = Flow::kData; output.fd && flow != Flow::kEnded;) {
    if (flow == Flow::kDry) {
      co_await output.fd->readable();
    } else {
      co_await next_turn(loop_);  // The first of these lets the starter join before any is read.
    }
    co_await audience_.room();
    flow = forward(output, total);
  }
  output.fd.reset();
  changed_.notify();
}

Task<> Process::see_out() {
  deadline_ = {};
  input_.close();
  terminal_far_side_ = {};
  // A helper such as `> >(tee log)` ends just after the command. A job in the background does not.
  co_await either(loop_, until_silent(), sleep_for(loop_, kLateOutputTime));
  // Slow readers may have held the pumps up. What is left is bounded, so it need not wait for room.
  for (const Output& output : outputs_) {
    const size_t most = output.fd ? capacity_of(output.fd->get()) : 0;
    for (size_t total = 0; total < most && forward(output, total) == Flow::kData;) {
    }
  }
  audience_.send(end_event(wait_status_.value_or(0)));
  audience_.dismiss();
  ended_ = true;
  changed_.notify();
}

Task<> Process::until_ended() {
  while (!ended_) co_await changed_.wait();
}

Task<> Process::until_silent() {
  const auto is_open = [](const Output& output) { return output.fd.has_value(); };
  while (killing_ || std::ranges::any_of(outputs_, is_open)) co_await changed_.wait();
}

void Process::kill_after(Executor& clock, Duration delay) {
  deadline_ = clock.call_after(delay, [this] { begin_kill(); });
}

void Process::begin_kill() {
  if (!std::exchange(killing_, true)) tasks_.spawn(run_kill());
}

Task<> Process::run_kill() {
  killed_ = co_await kill_family(loop_, family_);
  killing_ = false;
  changed_.notify();
}

Task<Result<>> Process::kill() {
  const auto keep = shared_from_this();
  begin_kill();
  while (killing_) co_await changed_.wait();
  CO_TRY(killed_);
  co_await either(loop_, until_ended(), sleep_for(loop_, kKillTime));
  if (!ended_) co_return fail(Code::kInternal, "command {} has outlived SIGKILL", pid());
  co_return {};
}

}  // namespace sandbar::agent

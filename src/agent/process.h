#pragma once

#include <list>
#include <memory>
#include <optional>
#include <string>

#include "agent/audience.h"
#include "agent/family.h"
#include "agent/input.h"
#include "agent/reaper.h"
#include "agent/spawn.h"
#include "agent/wiring.h"

namespace sandbar::agent {

// Such as "exit status 1".
std::string describe_exit(int status);

// The frames that open and end a command's stream.
std::string start_event(pid_t pid);
std::string end_event(int wait_status);

// One command, from its start until it and all that it left behind have closed its output.
class Process : public std::enable_shared_from_this<Process> {
 public:
  static Result<std::shared_ptr<Process>> start(net::Loop& loop, Reaper& reaper, Launch launch,
                                                Wiring wiring);
  explicit Process(net::Loop& loop);

  [[nodiscard]] pid_t pid() const { return family_.leader; }
  // Nothing while it runs.
  [[nodiscard]] std::optional<int> wait_status() const { return wait_status_; }
  // Whether its `end` event has gone out, which follows its exit closely.
  [[nodiscard]] bool ended() const { return ended_; }
  Input& input() { return input_; }

  // Streams its events from now on.
  Task<Result<>> follow(Outbox& outbox);
  // Kills it with all that it started, and ends when they are gone. Cancelling only ends the wait.
  Task<Result<>> kill();
  void kill_after(Executor& clock, Duration delay);

  Task<> until_ended();
  Task<> until_silent();

 private:
  struct Output {
    std::string_view name;
    std::optional<net::AsyncFd> fd;  // Nothing once it has ended.
  };
  enum class Flow : std::uint8_t { kData, kDry, kEnded };

  Result<> adopt(std::string_view name, Fd output);
  Flow forward(const Output& output, size_t& total);
  Task<> pump(Output& output);
  Task<> see_out();
  void begin_kill();
  Task<> run_kill();

  net::Loop& loop_;
  Family family_;
  std::optional<int> wait_status_;
  bool ended_ = false;
  bool killing_ = false;
  Result<> killed_;
  Signal changed_;
  Input input_;
  std::list<Output> outputs_;
  // Held until the exit, or a command that closes its terminal for a moment would end the output.
  Fd terminal_far_side_;
  Audience audience_;
  Subscription deadline_;
  TaskGroup tasks_;
};

}  // namespace sandbar::agent

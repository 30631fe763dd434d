#pragma once

#include <string>

#include "agent/collected_commands.h"
#include "agent/settings.h"
#include "base/async.h"
#include "base/template_protocol.h"
#include "net/http_server.h"

namespace sandbar::agent {

// Serves template_protocol::kPath: takes a template's defaults, runs its start command once, and
// repeats its ready command until that succeeds.
class TemplateStart {
 public:
  static constexpr Duration kReadyTime = 10min;
  static constexpr size_t kKeptOutputBytes = size_t{16} << 10U;

  TemplateStart(net::Loop& loop, Reaper& reaper, Settings& settings)
      : loop_(loop), reaper_(reaper), settings_(settings), checks_(loop, reaper), settled_(loop) {}

  Task<Result<>> serve(net::Exchange& exchange);

 private:
  Result<> begin(JsonView start);
  Task<> keep_output(net::AsyncFd pipe);
  Task<> await_ready(Launch check);
  Task<> report_exit(int wait_status);
  void settle(std::string_view state, std::string message);

  net::Loop& loop_;
  Reaper& reaper_;
  Settings& settings_;
  CollectedCommands checks_;
  bool begun_ = false;
  std::string_view state_ = template_protocol::kReady;
  std::string message_;
  std::string output_;  // The end of the start command's.
  size_t unsent_ = 0;
  Signal settled_;
  TaskGroup tasks_;
};

}  // namespace sandbar::agent

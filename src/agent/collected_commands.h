#pragma once

#include <memory>
#include <string>

#include "agent/reaper.h"
#include "agent/spawn.h"

namespace sandbar::agent {

// Runs commands whose whole output is given at their end.
class CollectedCommands {
 public:
  struct Outcome {
    std::string output;
    std::string errors;  // It ends with a note if either was cut at kMaxCollectedBytes.
    int wait_status = 0;
    bool timed_out = false;
  };

  CollectedCommands(net::Loop& loop, Reaper& reaper) : loop_(loop), reaper_(reaper) {}

  // At `limit`, or if the task is cancelled, the command is killed with all that it started. What
  // it leaves running when it ends by itself runs on.
  Task<Result<Outcome>> run(Launch launch, Duration limit);

 private:
  struct Run;
  Task<> collect(std::shared_ptr<Run> run, net::AsyncFd pipe, std::string Outcome::* text);

  net::Loop& loop_;
  Reaper& reaper_;
  TaskGroup tasks_;
};

}  // namespace sandbar::agent

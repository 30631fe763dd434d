#pragma once

#include <sys/types.h>

#include <map>
#include <set>
#include <string>
#include <vector>

#include "base/error.h"
#include "base/executor.h"
#include "base/task.h"

namespace sandbar::agent {

// Stops the other processes of this pid namespace without a cgroup, and lets them go on. It is
// cooperative: whoever can signal one of them can wake it.
class Standstill {
 public:
  explicit Standstill(Executor& executor) : executor_(executor) {}

  // Ends once none runs but those in beyond_reach(). Call end() after a failure too.
  Task<Result<>> begin();
  // Those that were stopped before begin() stay so.
  Task<> end();

  // By pid, the names of those that the agent has no right to stop.
  [[nodiscard]] const std::map<pid_t, std::string>& beyond_reach() const { return beyond_reach_; }

 private:
  struct Seen;
  using Scan = std::map<pid_t, Seen>;

  Task<Scan> scan();
  // Whether all are at rest.
  bool press(const Scan& all, bool patient);
  void stop(const Seen& process);
  bool trace_first_process();

  Executor& executor_;
  std::vector<pid_t> stopped_;  // Parents before their children.
  std::set<pid_t> signalled_;   // The same.
  std::set<pid_t> found_stopped_;
  std::set<pid_t> traced_;  // Threads of the first process.
  std::map<pid_t, std::string> beyond_reach_;
};

}  // namespace sandbar::agent

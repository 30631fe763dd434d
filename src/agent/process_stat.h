#pragma once

#include <sys/types.h>

#include <optional>
#include <string>

#include "base/times.h"

namespace sandbar::agent {

struct ProcessStat {
  std::string name;
  char state = 'R';
  pid_t parent = 0;  // 0 if it was started from outside the pid namespace.
  pid_t group = 0;
  pid_t session = 0;
  int threads = 1;
  Duration started{};  // Since the boot.
};

// `folder` is that of a process or a thread in /proc. Nothing if it has gone.
std::optional<ProcessStat> read_process_stat(const std::string& folder);

// The numbers in a /proc of another pid namespace would name the wrong processes.
bool proc_is_ours();

Duration time_since_boot();

}  // namespace sandbar::agent

#pragma once

#include <cstdint>
#include <string>

#include "base/times.h"

namespace sandbar::agent {

// What the agent's container has and uses at one moment. Sizes are in bytes.
struct Usage {
  Duration cpu_time{};  // In all, so far.
  int64_t cores = 0;
  int64_t memory_used = 0;  // Without the cache.
  int64_t memory_cached = 0;
  int64_t memory_total = 0;
  int64_t disk_used = 0;
  int64_t disk_total = 0;
  bool agent_alone = false;  // There is no other process.
};

// From the container's cgroups, of either version, and from /proc where they do not tell. Both are
// sought below `root`. What cannot be read is 0.
Usage measure_usage(const std::string& root);

}  // namespace sandbar::agent

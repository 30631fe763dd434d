#pragma once

#include <string>
#include <vector>

#include "objects/object.h"

// A sandbox's metrics and logs, from its object and from what its agent reports. The sandbox's root
// may have written that report, so no figure, time or text in it is taken as it is.
namespace sandbar::manager {

// E2B's Metric objects, oldest first. Totals are the Sandbox's own limits, where it has them.
JsonArray metrics_of(const Object& sandbox, JsonView report, Time now);

struct LogEntry {
  Time time;
  int level = 1;  // See log_level_named.
  std::string message;
  StringMap fields;

  [[nodiscard]] JsonObject structured() const;
  // With the entry as JSON in `line`, which is what E2B's command line reads.
  [[nodiscard]] JsonObject as_line() const;
};

// 0 to 3 for debug, info, warn and error.
std::optional<int> log_level_named(std::string_view name);

// Oldest first.
std::vector<LogEntry> logs_of(const Object& sandbox, JsonView report, Time now);

}  // namespace sandbar::manager

#pragma once

#include <string>
#include <vector>

#include "base/log_file.h"
#include "cli/command.h"

namespace sandbar::cli {

struct LogOptions {
  bool to_file = false;
  std::string file = "/var/log/sandbox-controller/controller.log";
  log::Rotation rotation;
};
// Ours, and the names that zap and klog give them.
std::vector<Flag> log_flags(LogOptions& options);
Result<> start_logging(const LogOptions& options);

}  // namespace sandbar::cli

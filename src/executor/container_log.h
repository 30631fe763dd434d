#pragma once

#include <array>
#include <string>

#include "agent/tasks/output_file.h"

namespace sandbar::executor {

// Sorts what a runtime writes to a container's log into a task's two files of output.
class ContainerLog {
 public:
  // It begins both files afresh.
  static Result<ContainerLog> open(const Path& folder);

  // Takes some of what has come since. True if more may be waiting.
  bool copy();
  // Gives the cause if output was lost.
  std::string finish();

 private:
  ContainerLog(Path source, tasks::OutputFile output, tasks::OutputFile errors);
  void take_line(std::string_view line);

  Path path_;
  Fd source_;
  std::string unfinished_;
  std::array<tasks::OutputFile, 2> outputs_;
};

}  // namespace sandbar::executor

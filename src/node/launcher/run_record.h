#pragma once

#include <csignal>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/file.h"
#include "base/times.h"

namespace sandbar::node {

// One run of a container. Its launcher writes a line of JSON at the start, and another at the end.
// This is all that a later server, perhaps of a later release, needs from that launcher.
struct RunRecord {
  struct End {
    int32_t status = 0;
    Time time;
  };

  pid_t pid = 0;
  int64_t start_ticks = 0;
  std::string boot;
  // While the container runs, its launcher holds its home and the router at these descriptors.
  pid_t launcher = 0;
  int home_fd = -1;
  int router_fd = -1;
  int32_t restarts = 0;
  std::string image;  // Earlier releases left it out.
  std::string image_id;
  std::string runtime;  // If there is one, `pid` is that of the container's shim.
  int32_t stop_signal = SIGTERM;
  std::vector<std::string> cgroups;
  uint64_t log_inode = 0;  // Of the pipe that it was given for its output.
  Time started;
  std::optional<End> end;
};

Path run_record_path(const Path& folder, std::string_view container);
Result<> write_run_record(const Path& path, const RunRecord& record);
Result<> append_run_end(const Path& path, const RunRecord::End& end);
Result<RunRecord> read_run_record(const Path& path);
// Those of a folder that can be read.
std::vector<RunRecord> run_records_in(const Path& folder);

// A pidfd of the container's first process. None if that has been reaped, whoever has its pid now.
Result<Fd> find_process(const RunRecord& record);
// One of the descriptors that the launcher holds. None if the container or the launcher has ended.
Fd borrow_from_launcher(const RunRecord& record, int fd);

}  // namespace sandbar::node

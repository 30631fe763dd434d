#pragma once

#include <map>
#include <string>
#include <vector>

#include "base/executor.h"
#include "base/json.h"
#include "store/blobs/blob_store.h"

namespace sandbar::manager {

// One build's log. It is stored as one blob, with an entry of the API on each line.
class BuildLog {
 public:
  // Past either, commands' output is dropped. The build's own entries still come.
  static constexpr size_t kMostOutputLines = 10'000;
  static constexpr size_t kMostOutputBytes = size_t{2} << 20U;
  static constexpr size_t kLongestLine = 4096;
  static constexpr std::string_view kFolder = "builds/logs";

  BuildLog(Executor& executor, BlobStore& blobs, std::string_view build_id);

  // Takes up what was saved, if anything was.
  Task<Result<>> load();
  // Does nothing if nothing is new.
  Task<Result<>> save();

  // Entries from now on belong to "base", "finalize" or a step's number.
  void enter(std::string step) { step_ = std::move(step); }
  [[nodiscard]] const std::string& step() const { return step_; }
  void add(std::string_view level, std::string_view message);
  // In pieces of any size. A line that is not ended waits for more, or for end_output().
  void add_output(std::string_view stream, std::string_view bytes);
  void end_output();

  // Each is {timestamp, level, message, step}, as text.
  [[nodiscard]] const std::vector<std::string>& entries() const { return entries_; }

 private:
  void add_line(std::string_view stream, std::string& line);

  Executor& executor_;
  BlobStore& blobs_;
  std::string key_;
  std::string step_;
  std::vector<std::string> entries_;
  size_t bytes_ = 0;
  size_t saved_ = 0;
  bool full_ = false;
  StringMap unended_;
};

}  // namespace sandbar::manager

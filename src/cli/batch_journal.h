#pragma once

#include <map>
#include <string>
#include <vector>

#include "base/file.h"
#include "base/json.h"

namespace sandbar::cli {

// The folder of one run: its results, and all that is needed to resume it after a kill at any
// point.
class BatchJournal {
 public:
  // The rows of each batch that may exist on the server, by its name.
  using Batches = std::map<std::string, std::vector<size_t>>;

  // Makes the folder, or takes up the run in it, which must have this fingerprint.
  static Result<BatchJournal> open(const Path& folder, std::string_view fingerprint,
                                   std::string_view ns);
  // Whatever run is there.
  static Result<BatchJournal> reopen(const Path& folder);
  static bool is_finished(const Path& folder);

  [[nodiscard]] const Path& folder() const { return folder_; }
  [[nodiscard]] const std::string& ns() const { return ns_; }
  [[nodiscard]] const Batches& batches() const { return batches_; }
  [[nodiscard]] const std::map<size_t, Json>& results() const { return results_; }
  [[nodiscard]] Path output_path(size_t row, std::string_view stream) const;

  // Before the batch is asked for, and after it has been deleted.
  Result<> set_batch(const std::string& name, std::vector<size_t> rows);
  Result<> forget_batch(const std::string& name);
  // After the row's output has been written.
  Result<> add_result(size_t row, Json result);
  // Before the sandboxes that the results came from are let go.
  Result<> sync() const;
  Result<> forget_failures();
  // Puts the results in the order of the rows.
  Result<> finish();
  // Removes a run that never began.
  void abandon();

 private:
  Result<> lock();
  Result<> load();
  Result<> save(bool finished) const;
  Result<> rewrite_results();

  Path folder_;
  Fd lock_;
  Fd results_file_;
  std::string fingerprint_;
  std::string ns_;
  Batches batches_;
  std::map<size_t, Json> results_;
};

inline bool has_succeeded(JsonView result) { return result["exitCode"].integer(-1) == 0; }

}  // namespace sandbar::cli

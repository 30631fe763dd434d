#pragma once

#include <deque>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/async.h"
#include "cli/api_client.h"
#include "cli/batch_journal.h"
#include "cli/batch_report.h"
#include "cli/batch_rows.h"

namespace sandbar::cli {

// Takes each row that has no result through a batch on the server. More rows than may run at once
// go in several small batches, so that a slow task holds up few sandboxes.
class BatchRun {
 public:
  struct Options {
    Json source;  // The `template` or the `pool`.
    size_t parallel = 100;
    Duration patience = 2min;
    Duration lifetime = 24h;
  };

  BatchRun(Executor& executor, ApiClient& client, BatchJournal& journal, BatchReport& report,
           const std::vector<BatchRow>& rows, Options options);

  Task<Result<>> run();

 private:
  struct Batch {
    std::string name;
    std::vector<size_t> rows;
    Json view;                        // The server's latest.
    std::map<size_t, Time> troubled;  // Since when, by position.
    int64_t running = 0;
  };

  Task<Result<>> take_up();
  // A worker has one batch at a time, of at most `size` rows.
  Task<> work(size_t size, Slot<Result<>>& outcome);
  Task<Result<>> work_through(size_t size);
  Task<Result<Batch>> begin_batch(size_t size);
  Task<Result<>> follow(Batch& batch);
  // Tells whether every row has its result.
  Task<Result<bool>> collect(Batch& batch);
  // Nothing while there is hope.
  std::optional<Json> give_up_on(Batch& batch, size_t position);
  Task<Result<>> keep_result(const Batch& batch, size_t position, Json ending);
  Task<Result<>> fetch_output(const Batch& batch, size_t position, std::string stream);

  [[nodiscard]] std::string target(std::string_view path, std::string_view query = {}) const;
  // Outlasts a restart of the server.
  Task<Result<Json>> call(std::string method, std::string target, std::string body = {});
  // Waits before another try, if one is worth making.
  Task<bool> try_again(Error error, Time since);

  Executor& executor_;
  ApiClient& client_;
  BatchJournal& journal_;
  BatchReport& report_;
  const std::vector<BatchRow>& rows_;
  Options options_;
  std::deque<Batch> resumed_;
  std::deque<size_t> waiting_;
  size_t workers_ = 0;
  bool has_answered_;  // Until then, a server that is away is more likely a wrong address.
};

// Deletes the batches of a run that was interrupted.
Task<Result<>> cancel_batches(ApiClient& client, BatchJournal& journal);

}  // namespace sandbar::cli

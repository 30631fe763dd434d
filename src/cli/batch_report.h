#pragma once

#include <set>
#include <string>

#include "base/executor.h"
#include "cli/batch_journal.h"

namespace sandbar::cli {

// What a person sees of a run: results on standard output, and progress on standard error.
class BatchReport {
 public:
  // `quiet` leaves out the tasks' own output.
  BatchReport(Executor& executor, const BatchJournal& journal, size_t total, bool quiet);
  BatchReport(const BatchReport&) = delete;
  BatchReport& operator=(const BatchReport&) = delete;
  ~BatchReport();

  void count_running(int64_t change) { running_ += change; }
  void show_result(JsonView result);
  // Each text is shown once.
  void note(const std::string& text);
  // Fails if any task has.
  Result<> summarize();

 private:
  void tick();
  void draw_bar();
  void erase_bar();
  [[nodiscard]] std::string counts() const;

  Executor& executor_;
  const BatchJournal& journal_;
  size_t total_;
  bool quiet_;
  bool on_terminal_;
  bool bar_shown_ = false;
  size_t failed_ = 0;
  int64_t running_ = 0;
  Time began_;
  std::set<std::string> noted_;
  Subscription ticker_;
};

}  // namespace sandbar::cli

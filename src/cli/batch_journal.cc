#include "cli/batch_journal.h"

#include <sys/file.h>
#include <unistd.h>

namespace sandbar::cli {
namespace {

constexpr const char* kRunFile = "run.json";
constexpr const char* kResultsFile = "results.jsonl";
constexpr mode_t kSharedFile = 0666;  // Less the umask.

Result<Json> read_run_file(const Path& folder) {
  TRY_ASSIGN(const std::string text, read_file(folder / kRunFile));
  auto run = parse_json(text);
  if (!run) return run.error().within((folder / kRunFile).native());
  return run;
}

}  // namespace

Result<BatchJournal> BatchJournal::open(const Path& folder, std::string_view fingerprint,
                                        std::string_view ns) {
  TRY(make_dirs(folder, 0777));
  BatchJournal journal;
  journal.folder_ = folder;
  TRY(journal.lock());
  std::error_code unknown;
  if (!std::filesystem::exists(folder / kRunFile, unknown)) {
    if (std::filesystem::exists(folder / kResultsFile, unknown)) {
      return fail(Code::kAlreadyExists, "{} has a {} that is not of a run: choose another folder",
                  quote(folder.native()), kResultsFile);
    }
    journal.fingerprint_ = fingerprint;
    journal.ns_ = ns;
    TRY(journal.save(false));
  }
  TRY(journal.load());
  if (journal.fingerprint_ == fingerprint) return journal;
  return fail(Code::kConflict, "{} holds a run with other tasks or options: choose another folder",
              quote(folder.native()));
}

Result<BatchJournal> BatchJournal::reopen(const Path& folder) {
  BatchJournal journal;
  journal.folder_ = folder;
  TRY(journal.lock());
  TRY(journal.load());
  return journal;
}

bool BatchJournal::is_finished(const Path& folder) {
  const auto run = read_run_file(folder);
  return run && JsonView(*run)["finished"].flag();
}

Path BatchJournal::output_path(size_t row, std::string_view stream) const {
  return folder_ / fmt::format("{}.{}", row, stream);
}

Result<> BatchJournal::lock() {
  TRY_ASSIGN(lock_, open_file(folder_, O_RDONLY | O_DIRECTORY));
  if (::flock(lock_.get(), LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK) return {};
  return fail(Code::kConflict, "another `sandbar batch` is using {}", quote(folder_.native()));
}

Result<> BatchJournal::load() {
  TRY_ASSIGN(const Json json, read_run_file(folder_));
  const JsonView run(json);
  fingerprint_ = run["fingerprint"].text();
  ns_ = run["namespace"].text();
  for (const auto& [name, rows] : run["batches"].fields()) {
    std::vector<size_t>& kept = batches_[name];
    for (const JsonView row : JsonView(rows).items()) kept.push_back(row.integer());
  }
  const auto text = read_file(folder_ / kResultsFile, size_t{4} << 30U);
  if (!text && !text.failed_with(Code::kNotFound)) return text.error();
  // A line that a kill cut short is dropped. Its batch is still there to be asked again.
  for (const std::string_view line : split(text ? std::string_view(*text) : "", '\n')) {
    auto result = parse_json(line);
    const int64_t row = result ? JsonView(*result)["index"].integer(-1) : -1;
    if (row >= 0) results_[row] = std::move(*result);
  }
  return rewrite_results();
}

Result<> BatchJournal::save(bool finished) const {
  Json run = JsonObject{{"fingerprint", fingerprint_}, {"namespace", ns_}, {"finished", finished}};
  for (const auto& [name, rows] : batches_) {
    place(run, {"batches", name}) = JsonArray(rows.begin(), rows.end());
  }
  return replace_file(folder_ / kRunFile, to_json(run) + "\n", kSharedFile);
}

Result<> BatchJournal::rewrite_results() {
  std::string text;
  for (const auto& [row, result] : results_) text += to_json(result) + "\n";
  TRY(replace_file(folder_ / kResultsFile, text, kSharedFile));
  TRY_ASSIGN(results_file_, open_file(folder_ / kResultsFile, O_WRONLY | O_APPEND));
  return {};
}

Result<> BatchJournal::set_batch(const std::string& name, std::vector<size_t> rows) {
  batches_[name] = std::move(rows);
  return save(false);
}

Result<> BatchJournal::forget_batch(const std::string& name) {
  batches_.erase(name);
  return save(false);
}

Result<> BatchJournal::add_result(size_t row, Json result) {
  if (auto written = write_all(results_file_.get(), to_json(result) + "\n"); !written) {
    return written.error().within((folder_ / kResultsFile).native());
  }
  results_[row] = std::move(result);
  return {};
}

Result<> BatchJournal::sync() const {
  if (::fdatasync(results_file_.get()) == 0) return {};
  return os_fail("write {}", quote((folder_ / kResultsFile).native()));
}

Result<> BatchJournal::forget_failures() {
  std::erase_if(results_, [](const auto& entry) { return !has_succeeded(entry.second); });
  TRY(save(false));
  return rewrite_results();
}

void BatchJournal::abandon() {
  for (const char* name : {kResultsFile, kRunFile}) ::unlink((folder_ / name).c_str());
  ::rmdir(folder_.c_str());  // Unless it holds anything else.
}

Result<> BatchJournal::finish() {
  TRY(rewrite_results());
  return save(true);
}

}  // namespace sandbar::cli

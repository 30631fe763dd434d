#include "cli/batch_report.h"

#include <unistd.h>

#include <algorithm>

#include "cli/console.h"

namespace sandbar::cli {
namespace {

constexpr size_t kShownOutputBytes = size_t{16} << 10U;
constexpr size_t kListedFailures = 20;
constexpr size_t kBarWidth = 24;

void tell_person(std::string_view text) { std::ignore = write_all(STDERR_FILENO, text); }

// A sandbox must not be able to steer the terminal.
std::string harmless(std::string_view bytes) {
  const std::string text = to_valid_utf8(bytes);
  std::string shown;
  for (size_t at = 0; at < text.size(); ++at) {
    auto code = static_cast<unsigned char>(text[at]);
    const bool high_control = code == 0xC2 && static_cast<unsigned char>(text[at + 1]) < 0xA0;
    if (high_control) code = static_cast<unsigned char>(text[++at]);
    if (high_control || code == 0x7F || (code < ' ' && code != '\t')) {
      shown += fmt::format("\\x{:02x}", code);
    } else {
      shown += text[at];
    }
  }
  return shown;
}

// The end of the file, with `margin` before each line.
std::string lines_of(const Path& path, std::string_view margin) {
  const auto file = open_file(path, O_RDONLY);
  if (!file) return {};
  const off_t skipped =
      std::max<off_t>(::lseek(file->get(), 0, SEEK_END) - off_t{kShownOutputBytes}, 0);
  ::lseek(file->get(), skipped, SEEK_SET);
  const auto bytes = read_all(file->get(), kShownOutputBytes);
  std::string_view text = bytes ? std::string_view(*bytes) : "";
  if (text.ends_with('\n')) text.remove_suffix(1);
  std::string shown;
  if (skipped > 0) shown = fmt::format("{}(its start is in {})\n", margin, path.native());
  for (std::string_view line : split(text, '\n')) {
    if (line.ends_with('\r')) line.remove_suffix(1);
    shown += fmt::format("{}{}\n", margin, harmless(line));
  }
  return shown;
}

std::string verdict_of(JsonView result) {
  std::string text = fmt::format("task {}", result["index"].integer());
  if (const JsonView id = result["id"]; id.present()) {
    text += fmt::format(" ({})", id.text(to_json(id.json())));
  }
  const JsonView code = result["exitCode"];
  text += code.present() ? fmt::format(": exit {}", code.integer()) : ": no exit code";
  if (const std::string_view container = result["container"].text(); !container.empty()) {
    text += fmt::format(" in container {}", container);
  }
  const std::string_view reason = result["reason"].text();
  if (!reason.empty() && reason != "Succeeded" && reason != "Failed")
    text += fmt::format(", {}", reason);
  for (const char* remark : {"message", "outputError"}) {
    if (result[remark].present()) text += fmt::format(": {}", result[remark].text());
  }
  return harmless(text);
}

}  // namespace

BatchReport::BatchReport(Executor& executor, const BatchJournal& journal, size_t total, bool quiet)
    : executor_(executor),
      journal_(journal),
      total_(total),
      quiet_(quiet),
      on_terminal_(::isatty(STDERR_FILENO) != 0),
      began_(executor.now()) {
  for (const auto& [row, result] : journal.results()) failed_ += has_succeeded(result) ? 0 : 1;
  if (!journal.results().empty() || !journal.batches().empty()) {
    note(fmt::format("resuming {}, where {} of {} tasks have ended", journal.folder().native(),
                     journal.results().size(), total));
  }
  tick();
}

BatchReport::~BatchReport() { erase_bar(); }

std::string BatchReport::counts() const {
  return fmt::format("{}/{} done, {} running, {} failed, {} s", journal_.results().size(), total_,
                     running_, failed_, (executor_.now() - began_) / 1s);
}

void BatchReport::tick() {
  draw_bar();
  ticker_ = executor_.call_after(on_terminal_ ? Duration(200ms) : Duration(10s), [this] {
    if (!on_terminal_) tell_person(counts() + "\n");
    tick();
  });
}

void BatchReport::draw_bar() {
  if (!on_terminal_) return;
  const size_t filled = std::min(journal_.results().size(), total_) * kBarWidth / total_;
  tell_person(fmt::format("\r[{:.<{}}] {}\x1b[K", std::string(filled, '#'), kBarWidth, counts()));
  bar_shown_ = true;
}

void BatchReport::erase_bar() {
  if (std::exchange(bar_shown_, false)) tell_person("\r\x1b[K");
}

void BatchReport::show_result(JsonView result) {
  failed_ += has_succeeded(result) ? 0 : 1;
  std::string text = verdict_of(result) + "\n";
  if (!quiet_) {
    const auto row = static_cast<size_t>(result["index"].integer());
    text += lines_of(journal_.output_path(row, "stdout"), "  | ");
    text += lines_of(journal_.output_path(row, "stderr"), "  ! ");
  }
  erase_bar();
  std::ignore = print(text);
  draw_bar();
}

void BatchReport::note(const std::string& text) {
  if (!noted_.insert(text).second) return;
  erase_bar();
  tell_person(fmt::format("sandbar: {}\n", harmless(text)));
}

Result<> BatchReport::summarize() {
  ticker_ = {};
  erase_bar();
  std::string text =
      fmt::format("\n{} succeeded, {} failed, in {:.1f} s. Results: {}\n", total_ - failed_,
                  failed_, std::chrono::duration<double>(executor_.now() - began_).count(),
                  (journal_.folder() / "results.jsonl").native());
  size_t listed = 0;
  for (const auto& [row, result] : journal_.results()) {
    if (has_succeeded(result) || ++listed > kListedFailures) continue;
    text += fmt::format("  {}\n", verdict_of(result));
  }
  if (listed > kListedFailures) text += fmt::format("  and {} more\n", listed - kListedFailures);
  TRY(print(text));
  if (failed_ == 0) return {};
  return fail(Code::kInternal, "{} of {} tasks failed; --retry runs those again", failed_, total_);
}

}  // namespace sandbar::cli

#include "manager/builds/log.h"

namespace sandbar::manager {

BuildLog::BuildLog(Executor& executor, BlobStore& blobs, std::string_view build_id)
    : executor_(executor), blobs_(blobs), key_(fmt::format("{}/{}", kFolder, build_id)) {}

Task<Result<>> BuildLog::load() {
  const Result<std::string> text = co_await get_blob(blobs_, key_, 8 * kMostOutputBytes);
  if (text.failed_with(Code::kNotFound)) co_return Result<>();
  if (!text) co_return text.error().within("read the build's log");
  for (const std::string_view line : split(*text, '\n')) entries_.emplace_back(line);
  bytes_ = text->size();
  saved_ = entries_.size();
  co_return Result<>();
}

Task<Result<>> BuildLog::save() {
  const size_t count = entries_.size();
  if (count == saved_) co_return Result<>();
  CO_TRY(co_await put_blob(blobs_, key_, join(entries_, "\n")));
  saved_ = count;
  co_return Result<>();
}

void BuildLog::add(std::string_view level, std::string_view message) {
  entries_.push_back(to_json(JsonObject{{"timestamp", format_time(executor_.now(), 6)},
                                        {"level", level},
                                        {"message", message.substr(0, kLongestLine)},
                                        {"step", step_}}));
  bytes_ += entries_.back().size();
}

void BuildLog::add_output(std::string_view stream, std::string_view bytes) {
  // The stream's name comes from the sandbox.
  stream = stream == "stderr" ? "stderr" : "stdout";
  std::string& line = unended_[std::string(stream)];
  for (size_t at = 0; at < bytes.size() && !full_; ++at) {
    const bool ends = bytes[at] == '\n' || bytes[at] == '\r';
    if (!ends) line += bytes[at];
    if (ends || line.size() + stream.size() + 3 >= kLongestLine) add_line(stream, line);
  }
}

void BuildLog::end_output() {
  for (auto& [stream, line] : unended_) add_line(stream, line);
}

void BuildLog::add_line(std::string_view stream, std::string& line) {
  const std::string text = std::exchange(line, {});
  if (text.empty() || full_) return;
  full_ = entries_.size() >= kMostOutputLines || bytes_ >= kMostOutputBytes;
  if (full_) {
    add("warn", fmt::format("Output past {} lines or {} MiB is not logged", kMostOutputLines,
                            kMostOutputBytes >> 20U));
  } else {
    add("info", fmt::format("[{}] {}", stream, text));
  }
}

}  // namespace sandbar::manager

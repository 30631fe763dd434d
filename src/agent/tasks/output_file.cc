#include "agent/tasks/output_file.h"

#include <algorithm>
#include <utility>

namespace sandbar::tasks {

Result<OutputFile> OutputFile::create(const Path& path) {
  TRY_ASSIGN(Fd file, open_file(path, O_WRONLY | O_CREAT | O_TRUNC));
  return OutputFile(std::move(file));
}

void OutputFile::append(std::string_view bytes) {
  const uint64_t room = kHeadBytes - std::min(seen_, kHeadBytes);
  seen_ += bytes.size();
  write(bytes.substr(0, room));
  if (bytes.size() <= room || flushed_) return;
  tail_ += bytes.substr(room);
  if (tail_.size() > kTailBytes) tail_.erase(0, tail_.size() - kTailBytes);
}

void OutputFile::flush() {
  if (tail_.empty()) return;
  flushed_ = true;
  if (const uint64_t missing = seen_ - kHeadBytes - tail_.size(); missing > 0) {
    write(fmt::format("\n[{} bytes of output were left out here]\n", missing));
  }
  write(std::exchange(tail_, {}));
}

void OutputFile::write(std::string_view bytes) {
  if (const Result<> written = write_all(file_.get(), bytes); !written) {
    trouble_ = written.error().within("some output was lost").message;
  }
}

}  // namespace sandbar::tasks

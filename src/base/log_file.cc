#include "base/log_file.h"

#include <chrono>
#include <memory>
#include <mutex>

namespace sandbar::log {
namespace {

class RotatingFile {
 public:
  RotatingFile(Path path, Rotation rotation) : path_(std::move(path)), rotation_(rotation) {}

  Result<> open() {
    TRY_ASSIGN(file_, open_file(path_, O_WRONLY | O_CREAT | O_APPEND, 0640));
    std::error_code ignored;
    size_ = std::filesystem::file_size(path_, ignored);
    return {};
  }

  Result<> append(std::string_view line) {
    const std::scoped_lock lock(mutex_);
    if (size_ > 0 && size_ + line.size() > rotation_.most_mebibytes << 20U) rotate();
    TRY(write_all(file_.get(), line));
    size_ += line.size();
    return {};
  }

 private:
  [[nodiscard]] Path generation(size_t number) const {
    return number == 0 ? path_ : Path(fmt::format("{}.{}", path_.native(), number));
  }

  void rotate() {
    namespace fs = std::filesystem;
    const auto oldest = fs::file_time_type::clock::now() - std::chrono::days(rotation_.most_days);
    std::error_code ignored;
    size_t count = 1;
    while (fs::exists(generation(count), ignored)) ++count;
    while (count-- > 0) {
      const Path file = generation(count);
      if (count >= rotation_.most_backups ||
          (rotation_.most_days > 0 && fs::last_write_time(file, ignored) < oldest)) {
        fs::remove(file, ignored);
      } else {
        fs::rename(file, generation(count + 1), ignored);
      }
    }
    std::ignore = open();
  }

  Path path_;
  Rotation rotation_;
  std::mutex mutex_;
  Fd file_;
  uintmax_t size_ = 0;
};

}  // namespace

Result<Appender> open_appender(const Path& path, Rotation rotation) {
  if (path.has_parent_path()) TRY(make_dirs(path.parent_path(), 0750));
  auto file = std::make_shared<RotatingFile>(path, rotation);
  TRY(file->open());
  return Appender(std::bind_front(&RotatingFile::append, file));
}

Result<> copy_to_file(const Path& path, Rotation rotation) {
  TRY_ASSIGN(const Appender append, open_appender(path, rotation));
  // Failures are ignored: standard error has the line too.
  set_copier([append](std::string_view line) { std::ignore = append(line); });
  return {};
}

}  // namespace sandbar::log

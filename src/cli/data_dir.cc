#include "cli/data_dir.h"

#include <sys/stat.h>
#include <unistd.h>

#include <cstdlib>

#include "base/text.h"

namespace sandbar::cli {

std::string default_data_dir() {
  // NOLINTBEGIN(concurrency-mt-unsafe): nothing sets a variable.
  const char* data = std::getenv("XDG_DATA_HOME");
  const char* home = std::getenv("HOME");
  // NOLINTEND(concurrency-mt-unsafe)
  if (::geteuid() != 0 && data != nullptr && *data == '/') return Path(data) / "sandbar";
  if (::geteuid() != 0 && home != nullptr && *home == '/')
    return Path(home) / ".local/share/sandbar";
  return "/var/lib/sandbar";
}

Result<bool> DataDir::is_empty(const Path& path) {
  std::error_code error;
  bool empty = true;
  for (const auto& entry : std::filesystem::directory_iterator(path, error)) {
    // What a new file system has, and what a first start that was cut short may leave.
    const Path name = entry.path().filename();
    empty = empty && (name == "lost+found" || name == "format.new");
  }
  if (error) return from_errno(error.value(), "read folder " + path.native());
  return empty;
}

Result<DataDir> DataDir::open_or_create(const Path& path) {
  TRY(make_dirs(path));
  TRY_ASSIGN(const bool empty, is_empty(path));
  if (empty) {
    if (::chmod(path.c_str(), 0700) != 0) return os_fail("make {} private", path.native());
    TRY(replace_file(path / "format", fmt::format("{}\n", kFormat)));
  }
  return open(path);
}

Result<DataDir> DataDir::open(const Path& path) {
  const auto text = read_file(path / "format");
  if (text.failed_with(Code::kNotFound)) {
    return fail(
        Code::kInvalid,
        "{} is not a Sandbar data folder: it has no file `format`. A new one must be absent "
        "or empty",
        path.native());
  }
  TRY(text);
  const auto format = parse_number<int>(trim(*text));
  if (!format || *format < 1) {
    return fail(Code::kInvalid, "{} holds {}, which is not a format's number",
                (path / "format").native(), quote(*text));
  }
  if (*format > kFormat) {
    return fail(Code::kUnsupported,
                "{} has format {}, from a newer release of Sandbar; this one reads up to format {}",
                path.native(), *format, kFormat);
  }
  return DataDir(std::filesystem::canonical(path));
}

Result<> DataDir::lock() {
  // A copy or a restore may have opened it, and it holds sandboxes' setuid programs.
  if (::chmod(path_.c_str(), 0700) != 0) return os_fail("make {} private", path_.native());
  TRY_ASSIGN(Fd file, open_file(path_ / "lock", O_RDWR | O_CREAT));
  // Unlike flock(), this lock is not held on by a child that has yet to exec.
  struct flock whole{};
  whole.l_type = F_WRLCK;
  if (::fcntl(file.get(), F_SETLK, &whole) == 0) {
    lock_ = std::move(file);
    return {};
  }
  if (errno != EAGAIN && errno != EACCES) return os_fail("lock {}", path_.native());
  ::fcntl(file.get(), F_GETLK, &whole);
  return fail(Code::kConflict,
              "the data folder {} is in use by another sandbar (process {}); stop that one first",
              path_.native(), whole.l_pid);
}

Result<std::string> DataDir::secret(std::string_view name,
                                    const std::function<std::string()>& make) const {
  const Path file = path_ / name;
  auto text = read_file(file);
  if (text.failed_with(Code::kNotFound)) {
    TRY(replace_file(file, make() + "\n", 0600));
    text = read_file(file);
  }
  TRY(text);
  if (trim(*text).empty()) return fail(Code::kInvalid, "{} is empty", file.native());
  return std::string(trim(*text));
}

}  // namespace sandbar::cli

#include "base/file.h"

#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cstdio>

namespace sandbar {
namespace {

Result<Fd> create_with(const Path& path, std::string_view bytes, mode_t mode) {
  TRY_ASSIGN(Fd file, open_file(path, O_WRONLY | O_CREAT | O_TRUNC, mode));
  if (auto written = write_all(file.get(), bytes); !written) {
    return from_errno(written.error().os_error, "write " + path.string());
  }
  return file;
}

Result<> publish(const Path& draft, const Path& path, std::string_view bytes, mode_t mode) {
  TRY_ASSIGN(const Fd file, create_with(draft, bytes, mode));
  if (::fsync(file.get()) != 0) return os_fail("sync {}", path.native());
  if (::rename(draft.c_str(), path.c_str()) != 0) return os_fail("replace {}", path.native());
  TRY_ASSIGN(const Fd parent,
             open_file(path.has_parent_path() ? path.parent_path() : ".", O_RDONLY | O_DIRECTORY));
  if (::fsync(parent.get()) != 0) return os_fail("sync the folder of {}", path.native());
  return {};
}

}  // namespace

Fd::~Fd() {
  if (fd_ < 0) return;
  const int saved = errno;  // A caller may be about to report it.
  ::close(fd_);
  errno = saved;
}

Result<Fd> open_file(const Path& path, int flags, mode_t mode, int dir) {
  Fd file(::openat(dir, path.c_str(), flags | O_CLOEXEC, mode));
  if (!file) return os_fail("open {}", path.native());
  return file;
}

Result<std::string> read_all(int fd, size_t limit) {
  std::string bytes;
  std::array<char, 8192> buffer;
  for (;;) {
    const ssize_t count = TEMP_FAILURE_RETRY(::read(fd, buffer.data(), buffer.size()));
    if (count < 0) return os_fail("read");
    if (count == 0) return bytes;
    bytes.append(buffer.data(), count);
    if (bytes.size() > limit) return fail(Code::kTooLarge, "larger than {} bytes", limit);
  }
}

Result<std::string> read_file(const Path& path, size_t limit) {
  TRY_ASSIGN(const Fd file, open_file(path, O_RDONLY));
  auto bytes = read_all(file.get(), limit);
  if (!bytes) return bytes.error().within(path.native());
  return bytes;
}

Result<> write_all(int fd, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t count = TEMP_FAILURE_RETRY(::write(fd, bytes.data(), bytes.size()));
    if (count < 0) return os_fail("write");
    bytes.remove_prefix(count);
  }
  return {};
}

Result<> write_file(const Path& path, std::string_view bytes, mode_t mode) {
  TRY(create_with(path, bytes, mode));
  return {};
}

Result<> replace_file(const Path& path, std::string_view bytes, mode_t mode) {
  const Path draft = path.native() + ".new";
  ::unlink(draft.c_str());  // A leftover would keep its mode.
  auto published = publish(draft, path, bytes, mode);
  if (!published) ::unlink(draft.c_str());
  return published;
}

Result<> make_dirs(const Path& path, mode_t mode) {
  int made = ::mkdir(path.c_str(), mode);
  if (made != 0 && errno == ENOENT && path.has_parent_path() && path.parent_path() != path) {
    TRY(make_dirs(path.parent_path(), mode));
    made = ::mkdir(path.c_str(), mode);
  }
  if (made == 0) return {};
  const int cause = errno;
  std::error_code ignored;
  if (cause == EEXIST && std::filesystem::is_directory(path, ignored)) return {};
  return from_errno(cause == EEXIST ? ENOTDIR : cause, "create folder " + path.native());
}

}  // namespace sandbar

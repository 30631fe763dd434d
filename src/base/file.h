#pragma once

#include <fcntl.h>
#include <sys/types.h>

#include <filesystem>
#include <string>
#include <string_view>
#include <utility>

#include "base/error.h"

namespace sandbar {

using Path = std::filesystem::path;

// Owns a file descriptor.
class Fd {
 public:
  Fd() = default;
  explicit Fd(int fd) : fd_(fd) {}
  Fd(Fd&& other) noexcept : fd_(other.release()) {}
  Fd& operator=(Fd other) noexcept {
    std::swap(fd_, other.fd_);
    return *this;
  }
  ~Fd();

  [[nodiscard]] int get() const { return fd_; }
  int release() { return std::exchange(fd_, -1); }
  explicit operator bool() const { return fd_ >= 0; }

 private:
  int fd_ = -1;
};

// All of these block. Descriptors are opened close-on-exec.
Result<Fd> open_file(const Path& path, int flags, mode_t mode = 0600, int dir = AT_FDCWD);
// Fails with kTooLarge past `limit` bytes.
Result<std::string> read_all(int fd, size_t limit);
Result<std::string> read_file(const Path& path, size_t limit = size_t{16} << 20U);
Result<> write_all(int fd, std::string_view bytes);
// Creates or truncates, in place: for kernel files, and for files that a crash may lose.
Result<> write_file(const Path& path, std::string_view bytes, mode_t mode = 0600);
// Atomic and synced: after a crash the file is whole, as it was or as it is meant to be.
Result<> replace_file(const Path& path, std::string_view bytes, mode_t mode = 0600);
// Makes missing parents too.
Result<> make_dirs(const Path& path, mode_t mode = 0700);

}  // namespace sandbar

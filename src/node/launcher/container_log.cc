#include "node/launcher/container_log.h"

#include <unistd.h>

#include <array>
#include <cstdio>

namespace sandbar::node {

ContainerLog::Flow ContainerLog::copy() {
  std::array<char, size_t{64} << 10U> buffer;
  const ssize_t size = ::read(pipe_.get(), buffer.data(), buffer.size());
  if (size < 0) return Flow::kIdle;
  if (size == 0) return Flow::kEnded;
  // Opened for each write, since most containers are silent and descriptors are few.
  const auto file = open_file(path_, O_WRONLY | O_CREAT | O_APPEND);
  if (!file || !write_all(file->get(), {buffer.data(), static_cast<size_t>(size)})) {
    return Flow::kFilled;
  }
  if (::lseek(file->get(), 0, SEEK_CUR) < static_cast<off_t>(kFileBytes)) return Flow::kCopied;
  const std::string older = path_.native() + ".1";
  ::unlink(older.c_str());  // ext4 flushes a file that is renamed over another.
  (void)std::rename(path_.c_str(), older.c_str());
  return Flow::kFilled;
}

}  // namespace sandbar::node

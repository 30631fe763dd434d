#include "base/spare_room.h"

#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include <algorithm>

namespace sandbar {

uint64_t SpareRoom::held() const {
  struct stat status{};
  return ::stat(file_.c_str(), &status) == 0 ? status.st_size : 0;
}

void SpareRoom::take() const {
  const uint64_t lacking = bytes_ - std::min(held(), bytes_);
  struct statvfs disk{};
  if (lacking == 0 || ::statvfs(file_.parent_path().c_str(), &disk) != 0 ||
      uint64_t{disk.f_bavail} * disk.f_frsize < 2 * lacking) {
    return;
  }
  if (const auto file = open_file(file_, O_WRONLY | O_CREAT)) {
    ::fallocate(file->get(), 0, 0, static_cast<off_t>(bytes_));
  }
}

bool SpareRoom::give_up(uint64_t bytes) const {
  const uint64_t had = held();
  return had > 0 && ::truncate(file_.c_str(), static_cast<off_t>(had - std::min(had, bytes))) == 0;
}

}  // namespace sandbar

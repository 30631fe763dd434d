#include "node/pods/disk_guard.h"

#include <sys/statvfs.h>

#include <algorithm>
#include <optional>

#include "base/log.h"
#include "base/spare_room.h"
#include "node/kernel/disk.h"
#include "node/kernel/tree.h"
#include "node/launcher/home.h"

namespace sandbar::node {
namespace {

constexpr uint64_t kHighestLowMark = uint64_t{512} << 20U;
constexpr Duration kLookPeriod = 100ms;

Result<> hold_pods_disks(const NodeDir& dir, bool held) {
  TRY_ASSIGN(const auto homes, read_folder(dir.pods()));
  std::vector<Path> images;
  images.reserve(homes.size());
  for (const std::string& home : homes) images.push_back(dir.pods() / home / kDiskImage);
  return hold_disks(images, held);
}

}  // namespace

Task<> guard_disks(Executor& executor, NodeDir dir, uint64_t disk_reserve) {
  const uint64_t low = std::min(disk_reserve / 2, kHighestLowMark);
  // The spare room is less than the distance between the marks, so moving it turns nothing back.
  const uint64_t high = low + (low / 2);
  const uint64_t spare_bytes = low / 4;
  const SpareRoom spare(dir.top() / "spare", spare_bytes);
  std::optional<bool> held;  // An earlier server may have left them either way.
  for (;;) {
    struct statvfs disk{};
    const bool measured = ::statvfs(dir.top().c_str(), &disk) == 0;
    const uint64_t free = uint64_t{disk.f_bavail} * disk.f_frsize;
    const bool full = free < (held == false ? low : high);
    if (measured && held != full) {
      auto work = [dir, spare, spare_bytes, full] {
        if (full) std::ignore = spare.give_up(spare_bytes);
        if (!full) spare.take();
        return hold_pods_disks(dir, full);
      };
      const Result<> done = co_await offload(executor, std::move(work));
      if (!done.failed_with(Code::kExhausted)) {
        if (!done) log::warn("guard sandboxes' disks: {}", done.error().message);
        if (full) log::warn("the disk of the data folder is full: sandboxes' disks take no data");
        if (!full && held) log::info("the disk of the data folder has room again");
        held = full;
      }
    }
    co_await sleep_for(executor, kLookPeriod);
  }
}

}  // namespace sandbar::node

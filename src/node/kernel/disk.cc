#include "node/kernel/disk.h"

#include <linux/loop.h>
#include <sys/file.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <array>

#include "node/kernel/mounts.h"
#include "node/kernel/process.h"

namespace sandbar::node {
namespace {

constexpr off_t kDiskBlock = 4096;

// A loop device keeps the open file, and so this lock, for as long as it has the image.
Result<Fd> lock_disk(const Path& image) { return lock_file(image, O_RDWR, LOCK_EX, 60s); }

// No journal, which would cost each pod a kernel thread and its memory. Tables are left unwritten.
Result<> format_disk(const Path& image) {
  return run_tool({"mke2fs", "-qF", "-t", "ext4", "-b", "4096", "-I", "256", "-i", "8192", "-m",
                   "0", "-O", "^has_journal,^resize_inode,sparse_super2", "-E",
                   "lazy_itable_init=1,nodiscard,num_backup_sb=0", image});
}

Result<> copy_used_blocks(const Path& blank, int to) {
  TRY_ASSIGN(const Fd from, open_file(blank, O_RDONLY));
  std::array<char, kDiskBlock> block{};
  for (off_t at = 0; (at = ::lseek(from.get(), at, SEEK_DATA)) >= 0; at += kDiskBlock) {
    at -= at % kDiskBlock;
    if (::pread(from.get(), block.data(), block.size(), at) < 0) return os_fail("read a disk");
    if (std::ranges::all_of(block, [](char byte) { return byte == 0; })) continue;
    if (::lseek(to, at, SEEK_SET) < 0) return os_fail("write a disk");
    TRY(write_all(to, {block.data(), block.size()}));
  }
  if (errno != ENXIO) return os_fail("read a disk");
  return {};
}

Result<> fill_disk(const Path& draft, uint64_t bytes, const Path& blank) {
  TRY_ASSIGN(const Fd file, open_file(draft, O_WRONLY | O_CREAT | O_TRUNC));
  if (::ftruncate(file.get(), static_cast<off_t>(bytes)) != 0) return os_fail("size a disk");
  if (blank.empty()) return format_disk(draft);
  if (::access(blank.c_str(), F_OK) != 0) TRY(make_disk(blank, bytes, {}));
  return copy_used_blocks(blank, file.get());
}

}  // namespace

Result<> make_disk(const Path& image, uint64_t bytes, const Path& blank) {
  const Path draft = fmt::format("{}.{}", image.native(), ::getpid());
  auto made = fill_disk(draft, bytes - bytes % kDiskBlock, blank);
  if (made && ::rename(draft.c_str(), image.c_str()) != 0) made = os_fail("name a disk");
  if (made) return {};
  ::unlink(draft.c_str());
  return made.error().within("make a pod's disk");
}

Result<> repair_disk(const Path& image) {
  TRY(wait_disk_free(image));
  return run_tool({"e2fsck", "-y", image}, 3);  // 1 to 3 say that it was mended.
}

Result<> mount_disk(const Path& image, const Path& target) {
  TRY_ASSIGN(const Fd file, lock_disk(image));
  auto control = open_file("/dev/loop-control", O_RDWR);
  if (!control) return control.error().within("loop devices, which limit a pod's disk, are needed");
  // Direct I/O keeps a file from being cached twice, the second time outside the pod's limit.
  loop_config config{.fd = static_cast<uint32_t>(file.get()), .block_size = kDiskBlock};
  config.info.lo_flags = LO_FLAGS_AUTOCLEAR | LO_FLAGS_DIRECT_IO;

  for (int tries = 0; tries < 1000; ++tries) {
    const int number = ::ioctl(control->get(), LOOP_CTL_GET_FREE);
    if (number < 0) return os_fail("find a free loop device");
    const std::string name = fmt::format("/dev/loop{}", number);
    TRY_ASSIGN(const Fd device, open_file(name, O_RDWR));
    if (::ioctl(device.get(), LOOP_CONFIGURE, &config) == 0) {
      return mount_new("ext4", target, MS_NODEV | MS_NOATIME,
                       "discard,noinit_itable,no_prefetch_block_bitmaps,inode_readahead_blks=0",
                       name.c_str());
    }
    if (errno != EBUSY) return os_fail("set up {}", name);
    ::usleep(200);  // Another process won it, and needs a moment to mark it taken.
  }
  return fail(Code::kExhausted, "no loop device is free");
}

Result<> wait_disk_free(const Path& image) {
  auto lock = lock_disk(image);
  if (lock || lock.failed_with(Code::kNotFound)) return {};
  return lock.error();
}

}  // namespace sandbar::node

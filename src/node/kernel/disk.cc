#include "node/kernel/disk.h"

#include <linux/loop.h>
#include <sys/file.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <map>

#include "base/text.h"
#include "node/kernel/mounts.h"
#include "node/kernel/process.h"
#include "node/kernel/tree.h"

namespace sandbar::node {
namespace {

constexpr off_t kDiskBlock = 4096;
constexpr const char* kExt4Settings = "/sys/fs/ext4";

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

struct LoopDisk {
  std::string device;  // Such as "loop3".
  Path image;
};

// The kernel knows an image's path only from the top of its mount, so these are told by its end.
Result<std::vector<LoopDisk>> likely_devices(const std::vector<Path>& images) {
  const auto end_of = [](const Path& path) { return path.parent_path().filename(); };
  std::map<Path, Path> by_end;
  for (const Path& image : images) by_end.emplace(end_of(image), image);
  std::vector<LoopDisk> disks;
  TRY_ASSIGN(const auto devices, read_folder(kExt4Settings));
  for (const std::string& device : devices) {
    const auto backing = read_file(Path("/sys/block") / device / "loop/backing_file");
    if (backing.failed_with(Code::kExhausted)) return backing.error();
    const auto known = backing ? by_end.find(end_of(*backing)) : by_end.end();
    if (known != by_end.end()) disks.push_back({device, known->second});
  }
  return disks;
}

// While it is open, the device cannot pass to another image.
Result<Fd> open_device(const LoopDisk& disk, struct stat& image) {
  TRY_ASSIGN(Fd device, open_file("/dev/" + disk.device, O_RDONLY));
  loop_info64 backing{};
  if (::ioctl(device.get(), LOOP_GET_STATUS64, &backing) == 0 &&
      ::stat(disk.image.c_str(), &image) == 0 && backing.lo_inode == image.st_ino) {
    return device;
  }
  return fail(Code::kNotFound, "{} has been unmounted", disk.image.native());
}

// ext4 hands none of its reserved blocks out, even to root, but for data that it has taken before.
Result<> reserve_blocks(const LoopDisk& disk, bool all) {
  struct stat image{};
  TRY_ASSIGN(const Fd device, open_device(disk, image));
  const off_t blocks = image.st_size / kDiskBlock;
  const off_t usual = std::min<off_t>(blocks / 50, 4096);  // As the kernel sets it.
  const Path path = Path(kExt4Settings) / disk.device / "reserved_clusters";
  TRY_ASSIGN(const Fd setting, open_file(path, O_WRONLY));
  // ext4 leaves out a last group that is too small for its tables, so it may have fewer blocks.
  Result<> set = write_all(setting.get(), std::to_string(all ? blocks - 1 : usual));
  for (off_t fewer = 2; all && set.failed_with(Code::kInvalid) && fewer < blocks; fewer *= 2) {
    set = write_all(setting.get(), std::to_string(blocks - fewer));
  }
  return set;
}

Result<> flush_disk(const LoopDisk& disk) {
  struct stat image{};
  TRY_ASSIGN(const Fd device, open_device(disk, image));
  return ::ioctl(device.get(), BLKFLSBUF, 0) == 0 ? Result<>() : os_fail("flush {}", disk.device);
}

}  // namespace

Result<> hold_disks(const std::vector<Path>& images, bool held) {
  TRY_ASSIGN(const auto disks, likely_devices(images));
  Result<> outcome;
  const auto note = [&outcome](const Result<>& step) {
    if (!step && !step.failed_with(Code::kNotFound)) outcome = step;
  };
  for (const LoopDisk& disk : disks) note(reserve_blocks(disk, held));
  if (!held) return outcome;
  for (const LoopDisk& disk : disks) note(flush_disk(disk));
  return outcome;
}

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

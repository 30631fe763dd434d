#include "node/kernel/mounts.h"

#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "node/kernel/process.h"
#include "node/kernel/rootless.h"

namespace sandbar::node {

Result<> mount_new(const char* type, const Path& target, uint64_t flags, const std::string& options,
                   const char* source) {
  TRY(make_dirs(target, 0755));
  const char* from = source == nullptr ? type : source;
  if (::mount(from, target.c_str(), type, flags, options.c_str()) == 0) return {};
  if (errno == ENODEV) return fail(Code::kUnsupported, "the kernel has no {} file system", type);
  return os_fail("mount {}", type);
}

Result<Fd> copy_mount(const Path& path, uint64_t attributes, int dir) {
  Fd copy(::open_tree(dir, path.c_str(),
                      OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | AT_RECURSIVE | AT_EMPTY_PATH));
  if (!copy) return os_fail("bind {}", path.native());
  mount_attr change{.attr_set = attributes, .propagation = MS_PRIVATE};
  if (::mount_setattr(copy.get(), "", AT_EMPTY_PATH | AT_RECURSIVE, &change, sizeof change) != 0) {
    return os_fail("mount_setattr on {}", path.native());
  }
  return copy;
}

Result<Fd> copy_one_mount(int mount) {
  Fd copy(::open_tree(mount, "", OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | AT_EMPTY_PATH));
  if (!copy) return os_fail("bind a mount");
  return copy;
}

Result<> map_owners(int mount, int users) {
  if (is_rootless()) return {};
  mount_attr change{.attr_set = MOUNT_ATTR_IDMAP, .userns_fd = static_cast<uint64_t>(users)};
  if (::mount_setattr(mount, "", AT_EMPTY_PATH | AT_RECURSIVE, &change, sizeof change) == 0) {
    return {};
  }
  return os_fail("make an idmapped mount, which needs ext4, XFS or Btrfs under the data folder");
}

Result<> set_read_only(int mount) {
  mount_attr change{.attr_set = MOUNT_ATTR_RDONLY};
  if (::mount_setattr(mount, "", AT_EMPTY_PATH, &change, sizeof change) == 0) return {};
  return os_fail("make a mount read-only");
}

Result<> attach_mount(int mount, const Path& target, int dir) {
  const unsigned flags = MOVE_MOUNT_F_EMPTY_PATH | MOVE_MOUNT_T_EMPTY_PATH;
  if (::move_mount(mount, "", dir, target.c_str(), flags) == 0) return {};
  return os_fail("attach a mount");
}

Result<> cover_read_only(const Path& target, const Path& source) {
  if (::mount(source.c_str(), target.c_str(), nullptr, MS_BIND, nullptr) != 0) {
    if (errno == ENOENT) return {};
    return os_fail("cover {}", target.native());
  }
  TRY_ASSIGN(const Fd cover, open_file(target, O_PATH));
  return set_read_only(cover.get());
}

Result<> enter_mounts(int space) {
  if (::setns(space, CLONE_NEWNS) == 0) return {};
  return os_fail("enter a mount namespace");
}

Result<Fd> enter_private_mounts() {
  if (::unshare(CLONE_NEWNS) != 0 ||
      ::mount(nullptr, "/", nullptr, MS_REC | MS_PRIVATE, nullptr) != 0) {
    return os_fail("create a mount namespace");
  }
  return open_file("/proc/self/ns/mnt", O_RDONLY);
}

Result<> enter_root(int mount) {
  if (::fchdir(mount) != 0 || ::syscall(SYS_pivot_root, ".", ".") != 0 ||
      ::umount2(".", MNT_DETACH) != 0 || ::chdir("/") != 0) {
    return os_fail("pivot_root");
  }
  return {};
}

Result<> replace_root(int mount) {
  if (is_rootless()) return enter_root(mount);  // Its root is locked to what lies under it.
  TRY_ASSIGN(const Fd self, open_process(::getpid()));
  TRY_ASSIGN(const Fd root, copy_mount("", 0, mount));
  // Entering the namespace anew leads to what the old root was mounted on.
  if (::umount2("/", MNT_DETACH) != 0 || ::setns(self.get(), CLONE_NEWNS) != 0) {
    return os_fail("drop the old root");
  }
  TRY(attach_mount(root.get(), "/"));
  if (::fchdir(root.get()) != 0 || ::chroot(".") != 0) return os_fail("enter the new root");
  return {};
}

}  // namespace sandbar::node

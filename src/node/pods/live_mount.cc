#include "node/pods/live_mount.h"

#include <linux/nsfs.h>
#include <linux/securebits.h>
#include <sched.h>
#include <sys/file.h>
#include <sys/fsuid.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/statvfs.h>

#include <future>

#include "node/kernel/mounts.h"
#include "node/kernel/process.h"
#include "node/kernel/tree.h"

namespace sandbar::node {
namespace {

std::string mark_of(const RunRecord& run) {
  return fmt::format("{} {} {}", run.boot, run.pid, run.start_ticks);
}

bool is_same_file(const Fd& one, const Fd& other) {
  struct stat first{};
  struct stat second{};
  return ::fstat(one.get(), &first) == 0 && ::fstat(other.get(), &second) == 0 &&
         first.st_dev == second.st_dev && first.st_ino == second.st_ino;
}

bool is_read_only(const Fd& file) {
  struct statvfs facts{};
  return ::fstatvfs(file.get(), &facts) == 0 && (facts.f_flag & ST_RDONLY) != 0;
}

struct Spaces {
  Fd mounts;
  Fd users;  // None if they are ours.
};

Result<Spaces> spaces_of(const LiveMount& request) {
  const Path proc = fmt::format("/proc/{}/ns", request.container.pid);
  TRY_ASSIGN(const Fd process, find_process(request.container));
  auto mounts = open_file(proc / "mnt", O_RDONLY);
  auto users = open_file(proc / "user", O_RDONLY);
  if (!process || has_exited(process.get())) {
    return fail(Code::kUnavailable, "the container is not running");
  }
  TRY(mounts);
  TRY(users);
  // In a mount namespace of its own making, a container could make any mount writable.
  TRY_ASSIGN(const Fd ours, open_file("/proc/self/ns/user", O_RDONLY));
  const Fd owner(::ioctl(mounts->get(), NS_GET_USERNS));
  const Fd owners_parent(::ioctl(owner.get(), NS_GET_PARENT));
  if (!is_same_file(owner, ours) && !(request.own_users && is_same_file(owners_parent, ours))) {
    return fail(Code::kForbidden, "the container's first process has left its mount namespace");
  }
  return Spaces{std::move(*mounts), request.own_users ? std::move(*users) : Fd()};
}

// Each step holds a descriptor, so nothing that is renamed meanwhile changes what is mounted.
Result<Fd> copy_volume(const LiveMount& request, const Fd& users) {
  if (request.create_with != 0) {
    TRY(make_dirs(request.folder.parent_path(), 0755));
    TRY(make_dirs(request.folder, request.create_with));
  }
  TRY_ASSIGN(const Fd top, open_file(request.folder, O_PATH | O_DIRECTORY));
  struct statx facts{};
  if (::statx(top.get(), "", AT_EMPTY_PATH, STATX_MODE, &facts) != 0) return os_fail("read it");
  if (request.must_be_mounted && (facts.stx_attributes & STATX_ATTR_MOUNT_ROOT) == 0) {
    return fail(Code::kInternal, "its plugin left nothing mounted at {}", request.folder.native());
  }
  TRY_ASSIGN(const Fd found, make_below(top.get(), request.mount.sub_path, Links::kBeneath, true,
                                        facts.stx_mode & ACCESSPERMS));
  const auto folder = open_file(".", O_PATH | O_DIRECTORY, 0, found.get());
  if (!folder) return fail(Code::kInvalid, "the subPath is not a folder");
  const uint64_t access = request.mount.read_only ? MOUNT_ATTR_RDONLY : 0;
  TRY_ASSIGN(Fd copy, copy_mount("", MOUNT_ATTR_NODEV | MOUNT_ATTR_NOSUID | access, folder->get()));
  // Not all file systems can be mapped. Files of those belong to nobody.
  if (users) (void)map_owners(copy.get(), users.get());
  return copy;
}

Result<> attach_volume(const Fd& copy, const std::string& path) {
  TRY_ASSIGN(const Fd root, open_file("/", O_PATH));
  struct stat facts{};
  // The folders that are made belong to the container's root.
  if (::fstat(root.get(), &facts) != 0 || ::prctl(PR_SET_SECUREBITS, SECBIT_NO_SETUID_FIXUP) != 0) {
    return os_fail("act as the container's root");
  }
  ::setfsgid(facts.st_gid);
  ::setfsuid(facts.st_uid);
  TRY_ASSIGN(const Fd found, make_below(root.get(), path, Links::kAsIfRoot, true));
  const auto point = open_file(".", O_PATH | O_DIRECTORY, 0, found.get());
  if (!point || is_same_file(*point, root)) {
    return fail(Code::kInvalid, "the mountPath is not a folder below the container's root");
  }
  // A crash may have come between the mount and its note.
  if (is_same_file(*point, copy) && is_read_only(*point) == is_read_only(copy)) return {};
  return attach_mount(copy.get(), "", point->get());
}

// It leaves the calling thread fit for nothing else.
Result<> carry_volume(const LiveMount& request, const Spaces& spaces) {
  if (::unshare(CLONE_FS) != 0) return os_fail("give a thread a root of its own");
  ::umask(0);
  // A new volume is root's, also where an ordinary user runs the node.
  ::setfsgid(0);
  ::setfsuid(0);
  if (!request.folder_namespace.empty()) {
    TRY_ASSIGN(const Fd host, open_file(request.folder_namespace, O_RDONLY));
    if (::setns(host.get(), CLONE_NEWNS) != 0) return os_fail("enter the node's mounts");
  }
  TRY_ASSIGN(const Fd copy, copy_volume(request, spaces.users));
  if (::setns(spaces.mounts.get(), CLONE_NEWNS) != 0) return os_fail("enter the container");
  return attach_volume(copy, request.mount.path);
}

}  // namespace

void use_local_folder(LiveMount& request, JsonView volume_spec) {
  request.folder = local_folder_of(volume_spec);
  const JsonView host = volume_spec["hostPath"];
  if (host.present() && host["type"].text() != "Directory") request.create_with = 0755;
}

bool is_mounted(const LiveMount& request) {
  const auto noted = read_file(request.marker);
  return noted && *noted == mark_of(request.container);
}

Result<> mount_live(const LiveMount& request) {
  TRY_ASSIGN(const Fd turn, lock_file(request.marker, O_RDONLY | O_CREAT, LOCK_EX, 30s));
  if (is_mounted(request)) return {};
  TRY_ASSIGN(const Spaces spaces, spaces_of(request));
  TRY(std::async(std::launch::async, carry_volume, std::cref(request), std::cref(spaces)).get());
  return write_file(request.marker, mark_of(request.container));
}

}  // namespace sandbar::node

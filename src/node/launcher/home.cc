#include "node/launcher/home.h"

#include <linux/securebits.h>
#include <sched.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "node/kernel/cgroups.h"
#include "node/kernel/disk.h"
#include "node/kernel/mounts.h"
#include "node/kernel/network.h"
#include "node/kernel/process.h"
#include "node/kernel/rootless.h"
#include "node/launcher/sys_view.h"

namespace sandbar::node {
namespace {

struct PodNamespaces {
  bool own_users = false;
  Result<> made;
  Fd users;
  Fd network;
  Fd ipc;
};

// These are settings of the caller's user namespace.
Result<> limit_own_users() {
  TRY(write_file("/proc/sys/user/max_user_namespaces", "0"));
  TRY(write_file("/proc/sys/user/max_inotify_instances", "64"));
  return write_file("/proc/sys/user/max_inotify_watches", "65536");
}

Result<> limit_users_of(const Path& spaces) {
  TRY_ASSIGN(const Fd users, open_file(spaces / "user", O_RDONLY));
  TRY_ASSIGN(const pid_t child, fork_into(0, -1));
  if (child == 0) ::_exit(::setns(users.get(), CLONE_NEWUSER) == 0 && limit_own_users() ? 0 : 1);
  int status = -1;
  ::waitpid(child, &status, 0);
  return status == 0 ? Result<>() : fail(Code::kInternal, "the pod's limits could not be set");
}

Result<> hold_own_namespaces(PodNamespaces& spaces) {
  TRY_ASSIGN(spaces.network, open_file("/proc/self/ns/net", O_RDONLY));
  TRY_ASSIGN(spaces.ipc, open_file("/proc/self/ns/ipc", O_RDONLY));
  if (!spaces.own_users) return {};
  TRY_ASSIGN(spaces.users, open_file("/proc/self/ns/user", O_RDONLY));
  return limit_own_users();
}

Result<> map_pod_ids(pid_t pid, uint32_t id_base) {
  const std::string range = fmt::format("0 {} {}", id_base, kIdsPerPod);
  TRY(write_file(fmt::format("/proc/{}/uid_map", pid), range));
  return write_file(fmt::format("/proc/{}/gid_map", pid), range);
}

// The files in /proc of a process that has ended are the host's root's, so this takes a live one.
Result<> map_ids_without_root(const Fd& users) {
  TRY_ASSIGN(const pid_t child, fork_into(0, -1));
  if (child == 0) {
    if (::setns(users.get(), CLONE_NEWUSER) == 0 && ::prctl(PR_SET_PDEATHSIG, SIGKILL) == 0) {
      ::kill(::getpid(), SIGSTOP);
    }
    ::_exit(1);
  }
  int status = 0;
  if (::waitpid(child, &status, WUNTRACED) != child || !WIFSTOPPED(status)) {
    return fail(Code::kInternal, "the pod's user namespace could not be entered");
  }
  Result<> mapped = map_pod_ids(child, 0);
  ::kill(child, SIGKILL);
  ::waitpid(child, nullptr, 0);
  return mapped;
}

// They are born with a child that shares our memory and descriptors, opens them, and ends.
Result<PodNamespaces> make_namespaces(const HomeRequest& request) {
  PodNamespaces spaces{.own_users = request.id_base != 0 || is_rootless()};
  const int flags = CLONE_VM | CLONE_FILES | CLONE_VFORK | SIGCHLD | CLONE_NEWIPC |
                    (spaces.own_users ? CLONE_NEWUSER : 0) |
                    (request.ip.empty() ? 0 : CLONE_NEWNET);
  const auto child = [](void* shared) {
    auto& made = *static_cast<PodNamespaces*>(shared);
    made.made = hold_own_namespaces(made);
    return 0;
  };
  // What the kernel counts by user (inotify instances, pending signals) is charged to the
  // namespace's creator too. Were that root, one pod could use up the share of the host's root.
  const uid_t self = ::geteuid();
  if (::prctl(PR_SET_SECUREBITS, SECBIT_NO_SETUID_FIXUP) != 0 ||
      ::seteuid(is_rootless() ? self : request.id_base) != 0) {
    return os_fail("act as user {}", request.id_base);
  }
  constexpr size_t kStackBytes = size_t{128} << 10U;
  const auto stack = std::make_unique_for_overwrite<char[]>(kStackBytes);  // NOLINT(*-c-arrays)
  const pid_t pid = ::clone(child, stack.get() + kStackBytes, flags, &spaces);
  if (pid < 0) return os_fail("create user, network and IPC namespaces");
  if (::seteuid(self) != 0) return os_fail("act as root");
  TRY(spaces.made);

  if (spaces.own_users) {
    TRY(is_rootless() ? map_ids_without_root(spaces.users) : map_pod_ids(pid, request.id_base));
  }
  ::waitpid(pid, nullptr, 0);
  return spaces;
}

Result<> pin_namespace(const Fd& space, const Path& target) {
  TRY(write_file(target, ""));
  const std::string source = fmt::format("/proc/self/fd/{}", space.get());
  if (::mount(source.c_str(), target.c_str(), nullptr, MS_BIND, nullptr) == 0) return {};
  return os_fail("keep a namespace");
}

Result<> prepare_disk(const HomeRequest& request) {
  if (is_rootless()) return make_dirs(Path(request.folder) / kDiskFolder, 0755);
  const Path image = Path(request.folder) / kDiskImage;
  if (::access(image.c_str(), F_OK) == 0) return repair_disk(image);
  return make_disk(image, request.disk_bytes, request.blank_disk);
}

// What stands in for the disk, and for the rights that an ordinary user lacks. A container's root
// leaves all of it behind.
Result<> bind_from_host(const Path& folder, const std::string& top) {
  const auto bind = [](const Path& source, const Path& target, uint64_t attributes) -> Result<> {
    TRY_ASSIGN(const Fd copy, copy_mount(source, attributes));
    return attach_mount(copy.get(), target);
  };
  for (const char* name : {home::kDisk, home::kHostProc, home::kHostDevices}) {
    TRY(make_dirs(top + name));
  }
  TRY(bind(folder / kDiskFolder, top + home::kDisk, MOUNT_ATTR_NODEV));
  TRY(bind("/proc", top + home::kHostProc, 0));
  for (const Device& device : kDevices) {
    const Path target = Path(top + home::kHostDevices) / device.name;
    TRY(write_file(target, ""));
    TRY(bind(Path("/dev") / device.name, target, MOUNT_ATTR_RDONLY));
  }
  return {};
}

}  // namespace

Result<Fd> build_home(const HomeRequest& request, int router, int sys_view) {
  if (!request.urgent) ::setpriority(PRIO_PROCESS, 0, 10);
  const Path folder = request.folder;
  TRY(prepare_disk(request));
  for (const Cgroup& cgroup : request.cgroups) TRY(make_cgroup(cgroup));
  TRY_ASSIGN(const PodNamespaces spaces, make_namespaces(request));
  if (!request.ip.empty() && request.linked) {
    TRY(connect_pod(router, spaces.network.get(), folder.filename(), request.ip, request.id_base));
  }

  TRY_ASSIGN(Fd mounts, enter_private_mounts());
  const std::string top = folder / "home";
  TRY(mount_new("tmpfs", top, MS_NOSUID | MS_NODEV, "mode=755,size=1m"));
  TRY(write_file(top + home::kEmptyFile, "", 0444));
  TRY(make_dirs(top + home::kEmptyFolder, 0555));
  if (spaces.users) TRY(pin_namespace(spaces.users, top + home::kUsers));
  TRY(pin_namespace(spaces.network, top + home::kNetwork));
  TRY(pin_namespace(spaces.ipc, top + home::kIpc));
  TRY(mount_sys_view(sys_view, top + home::kSys, !request.ip.empty()));
  TRY(mount_new("tmpfs", top + home::kShm, MS_NOSUID | MS_NODEV,
                fmt::format("mode=1777,size={1},uid={0},gid={0}", request.id_base, kMostShmBytes)));
  TRY(is_rootless() ? bind_from_host(folder, top)
                    : mount_disk(folder / kDiskImage, top + home::kDisk));
  // The first folder on a disk has to read its tables, which a start should not wait for.
  TRY(make_dirs(top + home::kDisk + "/pod"));

  TRY_ASSIGN(const Fd root, open_file(top, O_PATH));
  TRY(enter_root(root.get()));
  return mounts;
}

Result<> refit_home(int home, pid_t pid) {
  const Path spaces = fmt::format("/proc/{}/ns", pid);
  TRY(limit_users_of(spaces));
  TRY_ASSIGN(const Fd network, open_file(spaces / "net", O_RDONLY));
  std::vector<std::pair<Path, Fd>> pins;
  for (const Path pin : {home::kUsers, home::kNetwork, home::kIpc}) {
    TRY_ASSIGN(Fd copy, copy_mount(spaces / pin.filename(), 0));
    pins.emplace_back(pin, std::move(copy));
  }
  if (::setns(network.get(), CLONE_NEWNET) != 0 || ::setns(home, CLONE_NEWNS) != 0) {
    return os_fail("enter a pod's home");
  }
  for (const auto& [pin, copy] : pins) {
    ::umount2(pin.c_str(), MNT_DETACH);
    TRY(attach_mount(copy.get(), pin));
  }
  return {};
}

}  // namespace sandbar::node

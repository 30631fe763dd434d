#include "node/launcher/rootfs.h"

#include <linux/securebits.h>
#include <sched.h>
#include <sys/fsuid.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include <array>

#include "base/text.h"
#include "node/kernel/mounts.h"
#include "node/kernel/rootless.h"
#include "node/kernel/tree.h"
#include "node/launcher/home.h"
#include "node/launcher/volumes.h"

namespace sandbar::node {
namespace {

constexpr uint64_t kInertMount = MS_NOSUID | MS_NODEV | MS_NOEXEC;
constexpr int kTerminalsPerContainer = 64;
constexpr uint32_t kTtyGroup = 5;

// Copies of the host's mounts, which a home cannot reach.
struct HostMounts {
  std::vector<Fd> layers;
  std::vector<Fd> volumes;
  std::vector<Fd> cgroups;
  Fd devices;
};

Result<> join_pinned(const char* path, int type) {
  TRY_ASSIGN(const Fd space, open_file(path, O_RDONLY));
  if (::setns(space.get(), type) == 0) return {};
  return os_fail("join the pod's namespace {}", path);
}

Result<HostMounts> copy_host_mounts(const RunRequest& request, const Fd& users) {
  HostMounts copies;
  for (const std::string& layer : request.layers) {
    TRY_ASSIGN(Fd copy, copy_mount(layer, MOUNT_ATTR_RDONLY));
    if (users) TRY(map_owners(copy.get(), users.get()));
    copies.layers.push_back(std::move(copy));
  }
  for (const MountSpec& mount : request.mounts) {
    TRY_ASSIGN(Fd copy, copy_host_volume(mount, users));
    copies.volumes.push_back(std::move(copy));
  }
  for (const Cgroup& cgroup : request.cgroups) {
    TRY_ASSIGN(Fd copy, copy_mount(cgroup.folder, MOUNT_ATTR_RDONLY));
    copies.cgroups.push_back(std::move(copy));
  }
  if (request.process.privileged) {
    TRY_ASSIGN(copies.devices, copy_mount("/dev", 0));
  }
  return copies;
}

// What is made from now on belongs to the pod's root. The capabilities stay.
Result<> own_files_as(uint32_t id) {
  if (::prctl(PR_SET_SECUREBITS, SECBIT_NO_SETUID_FIXUP) != 0) return os_fail("set securebits");
  ::setfsgid(id);
  ::setfsuid(id);
  if (::prctl(PR_SET_SECUREBITS, 0) != 0) return os_fail("clear securebits");
  return {};
}

Result<Fd> mount_overlay(const RunRequest& request, const std::vector<Fd>& layers) {
  std::string lower;
  for (size_t i = layers.size(); i-- > 0;) {
    const std::string path = fmt::format("/l/{}", i);
    TRY(make_dirs(path));
    TRY(attach_mount(layers[i].get(), path));
    lower += (lower.empty() ? "" : ":") + path;
  }
  const Path own = home::root_folder(request.name);
  if (!request.keep_root) TRY(remove_tree(own));  // What its last run wrote.
  TRY(make_dirs(own / "upper", 0755));
  struct stat top{};
  if (request.top_is_saved && !request.keep_root &&
      (::fstat(layers.back().get(), &top) != 0 ||
       ::chown((own / "upper").c_str(), top.st_uid, top.st_gid) != 0 ||
       ::chmod((own / "upper").c_str(), top.st_mode & ALLPERMS) != 0)) {
    return os_fail("give the root folder its owner and mode");
  }
  TRY(make_dirs(own / "work"));
  // With metacopy off the upper folder holds whole files, so that it can be saved as a layer. With
  // xino a file has the inode number by which CRIU looks for what inotify watches.
  // Without root its marks are attributes that anybody can set, so it follows no redirect.
  auto mounted =
      mount_new("overlay", "/root", MS_NODEV,
                fmt::format("lowerdir={0},upperdir={1}/upper,workdir={1}/work,{2},index=off,"
                            "metacopy=off",
                            lower.empty() ? home::kEmptyFolder : lower, own.native(),
                            is_rootless() ? "userxattr,xino=off" : "redirect_dir=on,xino=auto"));
  if (!mounted) {
    return mounted.error().within(
        is_rootless() ? "an overlay, which needs ext4, XFS or Btrfs under the data folder"
                      : "an overlay on idmapped layers (Linux 5.19)");
  }
  return open_file("/root", O_PATH);
}

// Mounts are put together outside the container's root, where the image has no say, and moved in.
Result<> move_in(int root, const Path& staged, const Path& target) {
  TRY_ASSIGN(const Fd mount, open_file(staged, O_PATH));
  return attach_below(root, target, mount.get());
}

// Programs tell by it that they have started anew, and the host's would tell machines apart.
Result<> give_own_boot_id(const RunRequest& request, const Path& proc) {
  const Path random = proc / "sys/kernel/random";
  const Path own = "/boot-id-" + request.name;
  TRY_ASSIGN(const std::string id, read_file(random / "uuid"));
  TRY(write_file(own, id, 0444));
  return cover_read_only(random / "boot_id", own);
}

Result<> mount_proc(const RunRequest& request, int root) {
  const Path proc = "/proc";
  if (!request.runtime.name.empty()) {  // It mounts on these, and the root may become read-only.
    TRY(make_below(root, proc, Links::kAsIfRoot, true));
    TRY(make_below(root, "/tmp", Links::kAsIfRoot, true, 01777));
    return {};
  }
  TRY(mount_new("proc", proc, kInertMount));
  if (!request.process.privileged) {
    for (const std::string_view name : split(kHiddenProcFiles, ' ')) {
      TRY(cover_read_only(proc / name, home::kEmptyFile));
    }
    for (const std::string_view name : split(kHiddenProcFolders, ' ')) {
      TRY(cover_read_only(proc / name, home::kEmptyFolder));
    }
    TRY(cover_read_only(proc / "sys", proc / "sys"));
    TRY(give_own_boot_id(request, proc));
  }
  return move_in(root, proc, proc);
}

Result<> make_devices(const Path& dev) {
  TRY(mount_new("tmpfs", dev, MS_NOSUID, "mode=755,size=1m,nr_inodes=1024"));
  for (const auto& [name, major, minor] : kDevices) {
    if (is_rootless()) {
      TRY(write_file(dev / name, ""));
      TRY_ASSIGN(const Fd device, open_file(Path(home::kHostDevices) / name, O_PATH));
      TRY(attach_mount(device.get(), dev / name));
    } else if (::mknod((dev / name).c_str(), S_IFCHR | 0666, makedev(major, minor)) != 0) {
      return os_fail("create /dev/{}", name);
    }
  }
  using Link = std::pair<const char*, const char*>;
  for (const auto& [name, target] :
       {Link{"fd", "/proc/self/fd"}, Link{"stdin", "fd/0"}, Link{"stdout", "fd/1"},
        Link{"stderr", "fd/2"}, Link{"ptmx", "pts/ptmx"}}) {
    if (::symlink(target, (dev / name).c_str()) != 0) return os_fail("create /dev/{}", name);
  }
  return {};
}

Result<> mount_dev(const RunRequest& request, int root, const Fd& host_devices) {
  const Path dev = "/dev";
  TRY(make_dirs(dev));
  TRY(host_devices ? attach_mount(host_devices.get(), dev) : make_devices(dev));
  TRY(mount_new("devpts", dev / "pts", MS_NOSUID | MS_NOEXEC,
                fmt::format("ptmxmode=666,mode=620,gid={},max={}", request.id_base + kTtyGroup,
                            kTerminalsPerContainer)));
  TRY(move_in(root, dev, dev));
  return move_in(root, home::kShm, dev / "shm");
}

Result<> mount_own_sys(const RunRequest& request, int root, const std::vector<Fd>& cgroups) {
  if (request.process.privileged) {
    TRY(mount_new("sysfs", "/whole-sys", kInertMount));
    TRY(mount_new("tmpfs", "/whole-sys/fs/cgroup", kInertMount, "mode=755"));
  }
  TRY(move_in(root, request.process.privileged ? "/whole-sys" : home::kSys, "/sys"));
  // Language runtimes size their heaps and thread pools by these.
  for (size_t i = 0; i < cgroups.size(); ++i) {
    TRY(attach_below(root, "/sys/fs/cgroup/" + request.cgroups[i].shown_as, cgroups[i].get()));
  }
  return {};
}

Result<Fd> mount_volume(const RunRequest& request, size_t index, Fd host_copy, int root) {
  const MountSpec& mount = request.mounts[index];
  const Path stage = fmt::format("/stage/{}/{}", request.name, index);
  TRY_ASSIGN(Fd volume, open_volume(request, mount, std::move(host_copy), stage));
  TRY(attach_below(root, mount.target, volume.get()));
  return volume;
}

Result<Fd> build_root(const RunRequest& request, HostMounts copies) {
  TRY(own_files_as(request.id_base));
  TRY_ASSIGN(Fd root, mount_overlay(request, copies.layers));
  for (const FileSpec& file : request.files) {
    TRY(put_file(root.get(), file.path, file.bytes, file.mode));
  }
  TRY(mount_proc(request, root.get()));
  TRY(mount_dev(request, root.get(), copies.devices));
  TRY(mount_own_sys(request, root.get(), copies.cgroups));
  std::vector<Fd> projected;
  for (size_t i = 0; i < request.mounts.size(); ++i) {
    auto mounted = mount_volume(request, i, std::move(copies.volumes[i]), root.get());
    if (!mounted) return mounted.error().within("mount a volume at " + request.mounts[i].target);
    if (request.mounts[i].kind == MountSpec::Kind::kFiles) projected.push_back(std::move(*mounted));
  }
  // Only now, since another volume may have needed a mount point inside one.
  for (const Fd& volume : projected) TRY(set_read_only(volume.get()));
  // The agent runs commands there as any user.
  const Path workdir = request.process.workdir;
  TRY(make_below(root.get(), workdir.parent_path(), Links::kAsIfRoot, true));
  TRY(make_below(root.get(), workdir, Links::kAsIfRoot, true, request.agent ? 0777 : 0755));
  if (request.read_only_root) TRY(set_read_only(root.get()));
  return root;
}

// Leaves the calling process in a copy of the home, where the root is attached.
Result<StagedRoot> assemble_root(const RunRequest& request, int home, const Fd& host) {
  TRY(enter_mounts(home));
  Fd users;
  if (request.id_base != 0 || is_rootless()) {
    TRY_ASSIGN(users, open_file(home::kUsers, O_RDONLY));
  }
  TRY(join_pinned(home::kNetwork, CLONE_NEWNET));
  if (!request.host_ipc) TRY(join_pinned(home::kIpc, CLONE_NEWIPC));
  for (const MountSpec& mount : request.mounts) TRY(make_shared_volume(request, mount));
  if (request.shm_bytes != kMostShmBytes || request.restarts > 0) {
    const auto sized = mount_new("tmpfs", home::kShm, MS_REMOUNT | MS_NOSUID | MS_NODEV,
                                 fmt::format("size={}", request.shm_bytes));
    // After a resize it may hold more than that already.
    if (!sized && sized.error().os_error != EINVAL) return sized.error();
  }

  TRY_ASSIGN(const Fd home_top, open_file("/", O_PATH));
  TRY(enter_mounts(host.get()));
  TRY(seed_volumes(request, home_top.get()));
  TRY_ASSIGN(HostMounts copies, copy_host_mounts(request, users));

  // A copy of the home costs the same however many mounts the host has.
  TRY(enter_mounts(home));
  const int own_cgroups = request.runtime.name.empty() ? CLONE_NEWCGROUP : 0;
  if (::unshare(CLONE_NEWNS | CLONE_NEWUTS | own_cgroups) != 0) {
    return os_fail("create mount, UTS and cgroup namespaces");
  }
  if (::sethostname(request.hostname.data(), request.hostname.size()) != 0) {
    return os_fail("set the hostname");
  }
  TRY_ASSIGN(Fd root, build_root(request, std::move(copies)));
  return StagedRoot{std::move(root), std::move(users)};
}

}  // namespace

Result<Fd> enter_container(const RunRequest& request, int home) {
  TRY_ASSIGN(const Fd host, open_file("/proc/self/ns/mnt", O_RDONLY));
  TRY_ASSIGN(StagedRoot staged, assemble_root(request, home, host));
  TRY(replace_root(staged.root.get()));
  return std::move(staged.users);
}

Result<Fd> assemble_container(const RunRequest& request, int home) {
  TRY_ASSIGN(const Fd host, open_file("/proc/self/ns/mnt", O_RDONLY));
  TRY_ASSIGN(StagedRoot staged, assemble_root(request, home, host));
  return std::move(staged.root);
}

Result<StagedRoot> stage_container(const RunRequest& request, int home) {
  TRY_ASSIGN(const Fd host, open_file("/proc/self/ns/mnt", O_RDONLY));
  TRY_ASSIGN(StagedRoot staged, assemble_root(request, home, host));
  TRY_ASSIGN(staged.root, copy_mount("", 0, staged.root.get()));
  if (staged.users) {
    TRY_ASSIGN(staged.users, copy_mount(home::kUsers, 0));
  }
  TRY(enter_mounts(host.get()));
  return staged;
}

}  // namespace sandbar::node

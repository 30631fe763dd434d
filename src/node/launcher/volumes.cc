#include "node/launcher/volumes.h"

#include <sys/stat.h>
#include <unistd.h>

#include <map>

#include "node/kernel/mounts.h"
#include "node/kernel/rootless.h"
#include "node/kernel/tree.h"
#include "node/kernel/tree_copy.h"
#include "node/launcher/home.h"

namespace sandbar::node {
namespace {

using VolumeKind = MountSpec::Kind;

Path shared_volume_path(const MountSpec& mount) {
  const Path top = mount.kind == VolumeKind::kDisk ? home::kDiskVolumes : home::kMemoryVolumes;
  return top / mount.source;
}

bool is_folder(int file) {
  struct stat facts{};
  return ::fstat(file, &facts) == 0 && S_ISDIR(facts.st_mode);
}

Result<> check_host_path(const MountSpec& mount) {
  static const std::map<std::string_view, mode_t> kTypes{
      {"Directory", S_IFDIR},    {"DirectoryOrCreate", S_IFDIR}, {"File", S_IFREG},
      {"FileOrCreate", S_IFREG}, {"Socket", S_IFSOCK},           {"CharDevice", S_IFCHR},
      {"BlockDevice", S_IFBLK}};
  struct stat facts{};
  if (::stat(mount.source.c_str(), &facts) != 0) {
    if (mount.host_type == "FileOrCreate") return write_file(mount.source, "", 0644);
    if (mount.host_type.empty() || mount.host_type == "DirectoryOrCreate") {
      return make_dirs(mount.source, 0755);
    }
    return os_fail("hostPath {}", mount.source);
  }
  const auto type = kTypes.find(mount.host_type);
  if (type == kTypes.end() || type->second == (facts.st_mode & S_IFMT)) return {};
  return fail(Code::kInvalid, "hostPath {} is not a {}", mount.source, mount.host_type);
}

Result<> give_to_group(const RunRequest& request, int file, mode_t for_files = S_IRGRP) {
  if (request.volume_group < 0) return {};
  const auto group = static_cast<gid_t>(request.id_base + request.volume_group);
  struct stat facts{};
  if (::fstat(file, &facts) != 0 || ::fchown(file, -1, group) != 0 ||
      ::fchmod(file, facts.st_mode | (S_ISDIR(facts.st_mode) ? S_ISGID | S_IRWXG : for_files)) !=
          0) {
    return os_fail("apply fsGroup");
  }
  return {};
}

// Another pod may be changing the tree, so each entry is judged by what was opened.
Result<> give_tree_to_group(const RunRequest& request, int folder, int depth) {
  constexpr int kDeepest = 256;
  if (depth > kDeepest)
    return fail(Code::kTooLarge, "apply fsGroup: folders nest over {} deep", kDeepest);
  for (const std::string& name : list_folder(".", folder)) {
    const auto entry = open_file(name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY, 0, folder);
    if (!entry) continue;  // A link, a socket or a device; or it has gone.
    if (is_folder(entry->get())) {
      TRY(give_tree_to_group(request, entry->get(), depth + 1));
    } else {
      TRY(give_to_group(request, entry->get(), S_IRGRP | S_IWGRP));
    }
  }
  return give_to_group(request, folder);  // Last, so that a top that matches means all is done.
}

Result<> give_claim_to_group(const RunRequest& request, int top) {
  if (request.volume_group < 0) return {};
  struct stat facts{};
  const bool matches = ::fstat(top, &facts) == 0 && (facts.st_mode & S_ISGID) != 0 &&
                       facts.st_gid == request.id_base + request.volume_group;
  return matches && !request.regroup_always ? Result<>() : give_tree_to_group(request, top, 0);
}

// In memory, so that a secret never reaches the disk.
Result<> write_volume_files(const RunRequest& request, const MountSpec& mount, const Path& stage) {
  TRY(mount_new("tmpfs", stage, MS_NOSUID | MS_NODEV, "mode=755"));
  TRY_ASSIGN(const Fd top, open_file(stage, O_PATH));
  for (const FileSpec& spec : mount.files) {
    TRY_ASSIGN(const Fd file, put_file(top.get(), spec.path, spec.bytes, spec.mode));
    TRY(give_to_group(request, file.get()));
  }
  return {};
}

// A mark beside the folder says that the copy is whole. One that was cut short is made again.
Result<> seed_folder(const Path& seed, int home_top, const Path& inside, uint32_t id_base) {
  const Path folder = fmt::format("/proc/self/fd/{}{}", home_top, inside.native());
  const Path mark = folder.native() + ".seeded";
  if (::access(mark.c_str(), F_OK) == 0) return {};
  for (const std::string& name : list_folder(folder)) TRY(remove_tree(folder / name));
  TRY_ASSIGN(const Fd from, open_file(seed, kFolderFlags));
  TRY_ASSIGN(const Fd to, open_file(folder, kFolderFlags));
  const Result<> copied = copy_tree(from.get(), to.get(), {.to = id_base});
  if (!copied) return copied.error().within("restore volume " + inside.filename().native());
  return write_file(mark, "");
}

}  // namespace

Result<> seed_volumes(const RunRequest& request, int home_top) {
  for (const MountSpec& mount : request.mounts) {
    if (mount.seed.empty()) continue;
    TRY(seed_folder(mount.seed, home_top, shared_volume_path(mount), request.id_base));
  }
  if (request.shm_seed.empty()) return {};
  return seed_folder(request.shm_seed, home_top, home::kShm, request.id_base);
}

Result<> make_shared_volume(const RunRequest& request, const MountSpec& mount) {
  if (mount.kind != VolumeKind::kDisk && mount.kind != VolumeKind::kMemory) return {};
  const Path path = shared_volume_path(mount);
  if (::access(path.c_str(), F_OK) == 0) return {};
  TRY(make_dirs(path, 0777));
  if (mount.kind == VolumeKind::kMemory) {
    TRY(mount_new("tmpfs", path, MS_NODEV, fmt::format("mode=777,size={}", mount.memory_bytes)));
  }
  TRY_ASSIGN(const Fd top, open_file(path, O_RDONLY | O_DIRECTORY));
  if (::fchown(top.get(), request.id_base, request.id_base) != 0) return os_fail("own a volume");
  return give_to_group(request, top.get());
}

Result<Fd> copy_host_volume(const MountSpec& mount, const Fd& users) {
  const bool claim = mount.kind == VolumeKind::kClaim;
  if (!claim && mount.kind != VolumeKind::kHost) return Fd();
  const bool is_new = claim && is_rootless() && ::access(mount.source.c_str(), F_OK) != 0;
  TRY(claim ? make_dirs(mount.source, 0777) : check_host_path(mount));
  // The user who runs the node is nobody in a pod.
  if (is_new && ::chown(mount.source.c_str(), 0, 0) != 0) return os_fail("own a volume");
  TRY_ASSIGN(Fd copy, copy_mount(mount.source, claim ? MOUNT_ATTR_NODEV : 0));
  if (!users) return copy;
  // Not all of the host's file systems can be mapped. Files of those belong to nobody.
  if (auto mapped = map_owners(copy.get(), users.get()); claim && !mapped) return mapped.error();
  return copy;
}

Result<Fd> open_volume(const RunRequest& request, const MountSpec& mount, Fd host_copy,
                       const Path& stage) {
  Path path = stage;
  if (host_copy) {
    TRY_ASSIGN(const Fd slash, open_file("/", O_PATH));
    TRY(attach_below(slash.get(), stage, host_copy.get()));
  } else if (mount.kind == VolumeKind::kFiles) {
    TRY(write_volume_files(request, mount, stage));
  } else {
    path = shared_volume_path(mount);
  }
  TRY_ASSIGN(Fd volume, open_file(path, mount.kind == VolumeKind::kClaim ? O_RDONLY : O_PATH));
  if (mount.kind == VolumeKind::kClaim && !mount.read_only) {
    TRY(give_claim_to_group(request, volume.get()));
  }
  if (!mount.sub_path.empty()) {
    struct stat top{};
    if (::fstat(volume.get(), &top) != 0) return os_fail("read a volume");
    TRY_ASSIGN(volume, make_below(volume.get(), mount.sub_path, Links::kBeneath, true,
                                  top.st_mode & ACCESSPERMS));
  }
  const bool read_only = mount.read_only && mount.kind != VolumeKind::kFiles;
  return copy_mount("", read_only ? MOUNT_ATTR_RDONLY : 0, volume.get());
}

Result<> attach_below(int root, const Path& target, int mount) {
  TRY_ASSIGN(const Fd point, make_below(root, target, Links::kAsIfRoot, is_folder(mount)));
  return attach_mount(mount, "", point.get());
}

}  // namespace sandbar::node

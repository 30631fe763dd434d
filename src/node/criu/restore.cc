// CRIU can join no user namespace, and so makes the pod's user, network and IPC namespaces anew. It
// waits once they exist, and then gets a network and the same mounts as any container.
#include <sched.h>
#include <sys/fsuid.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>

#include "base/envd.h"
#include "base/text.h"
#include "node/criu/images.h"
#include "node/criu/network.h"
#include "node/criu/service.h"
#include "node/criu/workers.h"
#include "node/kernel/mounts.h"
#include "node/kernel/network.h"
#include "node/kernel/process.h"
#include "node/kernel/tree.h"
#include "node/launcher/container.h"
#include "node/launcher/home.h"
#include "node/launcher/rootfs.h"
#include "node/launcher/volumes.h"

namespace sandbar::node::criu {
namespace {

constexpr Duration kRestoreLimit = 4min;
constexpr const char* kStagedImages = "/run/images";
constexpr const char* kStagedRoot = "/run/root";

std::string staged_mount(size_t index) { return fmt::format("{}/m{}", kScratch, index); }

Result<> enter_space(const Fd& space, int type) {
  return ::setns(space.get(), type) == 0 ? Result<>() : os_fail("enter a namespace");
}

Result<Fd> stage_images(const RunRequest& request) {
  TRY_ASSIGN(const Fd copy, copy_mount(request.memory_image, MOUNT_ATTR_RDONLY));
  TRY(enter_scratch(request.criu));
  TRY(make_dirs(kStagedImages));
  TRY(attach_mount(copy.get(), kStagedImages));
  for (const std::string& name : list_folder(kStagedImages)) {
    if (!name.starts_with("userns-")) continue;
    TRY_ASSIGN(const std::string old, read_file(Path(kStagedImages) / name));
    TRY_ASSIGN(const std::string own, with_id_range(old, request.id_base));
    TRY(write_file(Path(kScratch) / name, own, 0444));
    TRY(cover_read_only(Path(kStagedImages) / name, Path(kScratch) / name));
  }
  return open_file(kStagedImages, kFolderFlags);
}

class Restoration {
 public:
  Restoration(const RunRequest& request, Surroundings source, int home, int router, Fd host_mounts)
      : request_(request),
        source_(std::move(source)),
        home_(home),
        router_(router),
        host_mounts_(std::move(host_mounts)) {}

  Result<pid_t> run_criu(int images, int log) {
    TRY_ASSIGN(own_mounts_, open_file("/proc/self/ns/mnt", O_RDONLY));
    TRY(make_dirs(kStagedRoot));
    Message options = common_options(images);
    Message log_pipe;
    log_pipe.text(1, source_.log_pipe).number(2, log);
    options.text(option::kRoot, kStagedRoot)
        .number(option::kAsSibling, 1)
        .message(option::kInheritFd, log_pipe);
    for (size_t i = 0; i < source_.mounts.size(); ++i) {
      options.text(option::kExternal, fmt::format("mnt[m{}]:{}", i, staged_mount(i)));
    }
    TRY(run(request_.criu, {Verb::kRestore, std::move(options), kRestoreLimit, log,
                            std::bind_front(&Restoration::at_stage, this)}));
    return first_;
  }

 private:
  Result<> at_stage(std::string_view stage, pid_t pid) {
    if (stage == "pre-resume") {
      abort_outside_connections();
      return borrows() ? return_address() : Result<>();
    }
    if (stage != "setup-namespaces") return {};
    first_ = pid;
    TRY(enter_space(host_mounts_, CLONE_NEWNS));
    TRY_ASSIGN(const Fd its_mounts, open_file(fmt::format("/proc/{}/ns/mnt", pid), O_RDONLY));
    TRY_ASSIGN(const Fd network, open_file(fmt::format("/proc/{}/ns/net", pid), O_RDONLY));
    TRY(refit_home(home_, pid));
    TRY(enter_space(host_mounts_, CLONE_NEWNS));
    TRY(connect(network));
    TRY(give_mounts(its_mounts));
    return enter_space(own_mounts_, CLONE_NEWNS);
  }

  [[nodiscard]] bool borrows() const { return source_.ip != request_.criu.ip; }

  Result<> connect(const Fd& network) const {
    const std::string link = Path(request_.folder).filename();
    Result<> connected;
    // The link of a restore that failed takes a moment to go.
    wait_until(5s, [&] {
      connected = connect_pod(router_, network.get(), link, request_.criu.ip, request_.id_base);
      return !connected.failed_with(Code::kAlreadyExists);
    });
    TRY(connected);
    return borrows() ? borrow_address(source_.ip) : Result<>();
  }

  // Each goes on its own, since CRIU puts the tree together itself.
  Result<> give_mounts(const Fd& its_mounts) const {
    TRY_ASSIGN(const Fd root, assemble_container(request_, home_));
    TRY(put_file(root.get(), kStandInProgram, "", 0555));
    if (request_.agent) {
      TRY(put_file(root.get(), envd::kIdentityFile, join(request_.process.env, {"\0", 1}), 0600));
    }
    ::setfsuid(0);
    ::setfsgid(0);
    std::vector<std::pair<std::string, Fd>> mounts;
    TRY_ASSIGN(Fd top, copy_one_mount(root.get()));
    mounts.emplace_back(kStagedRoot, std::move(top));
    for (size_t i = 0; i < source_.mounts.size(); ++i) {
      TRY_ASSIGN(const Fd mount, find_mount_below(root.get(), source_.mounts[i]));
      TRY_ASSIGN(Fd copy, copy_one_mount(mount.get()));
      mounts.emplace_back(staged_mount(i), std::move(copy));
    }
    TRY(enter_space(its_mounts, CLONE_NEWNS));
    TRY_ASSIGN(const Fd slash, open_file("/", O_PATH));
    for (const auto& [path, mount] : mounts) TRY(attach_below(slash.get(), path, mount.get()));
    return {};
  }

  const RunRequest& request_;
  Surroundings source_;
  int home_;
  int router_;
  Fd host_mounts_;  // The scratch folder may hide the data folder.
  Fd own_mounts_;
  pid_t first_ = 0;
};

}  // namespace

Result<pid_t> restore(const RunRequest& request, int home, int log, int router) {
  ::setsid();
  TRY(join_cgroups(folders_of(request.cgroups)));
  TRY_ASSIGN(Fd host, open_file("/proc/self/ns/mnt", O_RDONLY));
  TRY_ASSIGN(const Fd images, stage_images(request));
  TRY_ASSIGN(Surroundings source, read_surroundings(images.get()));
  // The restored processes inherit these two.
  if (::unshare(CLONE_NEWUTS | CLONE_NEWCGROUP) != 0 ||
      ::sethostname(request.hostname.data(), request.hostname.size()) != 0) {
    return os_fail("set the hostname");
  }
  if (::fchmod(log, 0622) != 0) return os_fail("open the log to the container's users");
  return Restoration(request, std::move(source), home, router, std::move(host))
      .run_criu(images.get(), log);
}

}  // namespace sandbar::node::criu

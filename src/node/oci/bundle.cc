#include "node/oci/bundle.h"

#include <linux/openat2.h>
#include <sched.h>
#include <sys/fsuid.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "node/kernel/mounts.h"
#include "node/kernel/tree.h"
#include "node/launcher/rootfs.h"
#include "node/oci/config.h"
#include "node/oci/runtimes.h"

namespace sandbar::node::oci {
namespace {

// The sandbox may have put anything there, such as a link or a pipe.
std::string read_table_of(int root, const char* path) {
  open_how how{.flags = O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC,
               .resolve = RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS};
  const Fd file(static_cast<int>(::syscall(SYS_openat2, root, path, &how, sizeof how)));
  struct stat facts{};
  if (!file || ::fstat(file.get(), &facts) != 0 || !S_ISREG(facts.st_mode)) return {};
  auto text = read_all(file.get(), size_t{4} << 20U);
  return text ? std::move(*text) : std::string();
}

Result<> place_mount(const Fd& mount, const Path& path) {
  struct stat facts{};
  if (::fstat(mount.get(), &facts) != 0) return os_fail("read a mount");
  TRY(make_dirs(S_ISDIR(facts.st_mode) ? path : path.parent_path(), 0755));
  if (!S_ISDIR(facts.st_mode)) TRY(write_file(path, ""));
  return attach_mount(mount.get(), path);
}

Result<> place_submounts(const RunRequest& request) {
  TRY_ASSIGN(const Fd root, open_file(bundle::kRoot, O_PATH));
  for (const Submount& mount : submounts_of(request)) {
    TRY_ASSIGN(const Fd point, make_below(root.get(), mount.target, Links::kAsIfRoot, true));
    TRY_ASSIGN(const Fd copy, copy_mount("", 0, point.get()));
    TRY(place_mount(copy, mount.source));
  }
  return {};
}

Result<> shield_cgroups() {
  mount_attr change{.attr_set = MOUNT_ATTR_RDONLY};
  if (::mount_setattr(AT_FDCWD, "/sys/fs/cgroup", AT_RECURSIVE, &change, sizeof change) == 0) {
    return {};
  }
  return os_fail("make the cgroups read-only for the runtime");
}

}  // namespace

Result<> enter_bundle(const RunRequest& request, int home) {
  TRY_ASSIGN(const StagedRoot staged, stage_container(request, home));
  ::setfsuid(0);
  ::setfsgid(0);
  if (::unshare(CLONE_NEWNS) != 0 ||
      ::mount(nullptr, "/", nullptr, MS_REC | MS_SLAVE, nullptr) != 0) {
    return os_fail("create a mount namespace");
  }
  const Path program = request.memory_image.empty() ? Path(request.runtime.agent)
                                                    : Path(request.memory_image) / kSavedAgent;
  TRY_ASSIGN(const Fd agent, copy_mount(program, MOUNT_ATTR_RDONLY));
  // The runtime must find its children by the pids that it knows them by.
  TRY(mount_new("proc", "/proc", MS_NOSUID | MS_NODEV | MS_NOEXEC));
  TRY(shield_cgroups());
  TRY(mount_new("tmpfs", bundle::kTop, MS_NOSUID | MS_NODEV, "mode=755,size=32m"));
  TRY(place_mount(staged.root, bundle::kRoot));
  TRY(place_mount(agent, bundle::kAgent));
  if (staged.users) TRY(place_mount(staged.users, bundle::kUsers));
  if (is_gvisor(request.runtime.name)) TRY(place_submounts(request));

  auto account = account_in_bundle(request.process);
  if (!account && (!request.agent || request.process.refuse_root)) return account.error();
  // The agent stays root, and itself runs the container's command as its user. A runtime always
  // sets HOME, so that must be the user's.
  if (request.agent) account = Account{.home = account ? account->home : "/"};
  return write_file(Path(bundle::kTop) / "config.json",
                    to_json(container_config(request, *account)));
}

Result<Account> account_in_bundle(const ProcessSpec& process) {
  TRY_ASSIGN(const Fd root, open_file(bundle::kRoot, O_PATH));
  TRY_ASSIGN(Account account, find_account(process.user, read_table_of(root.get(), "/etc/passwd"),
                                           read_table_of(root.get(), "/etc/group")));
  if (process.refuse_root && account.uid == 0) {
    return fail(Code::kForbidden, "runAsNonRoot is set, and the container's user is root");
  }
  return account;
}

std::vector<std::string> runtime_command(const RuntimeSpec& runtime, const Path& log,
                                         const std::vector<std::string>& words) {
  std::vector<std::string> command{runtime.program, "--root", bundle::kState,
                                   "--log",         log,      "--log-format=json"};
  command.insert(command.end(), runtime.flags.begin(), runtime.flags.end());
  command.insert(command.end(), words.begin(), words.end());
  return command;
}

std::string logged_errors(const Path& log) {
  const auto text = read_file(log);
  return text ? errors_in(*text) : std::string();
}

}  // namespace sandbar::node::oci

#include "node/kernel/rootless.h"

#include <linux/capability.h>
#include <linux/nsfs.h>
#include <pwd.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>

#include "base/text.h"
#include "node/kernel/process.h"
#include "node/launcher/requests.h"

namespace sandbar::node {
namespace {

// Noted before main(), since a container's process changes its ids on the way.
const uid_t kStartingUser = ::geteuid();

using CapabilitySets = std::array<__user_cap_data_struct, 2>;

bool exchange_capabilities(int call, CapabilitySets& sets) {
  __user_cap_header_struct header{.version = _LINUX_CAPABILITY_VERSION_3};
  return ::syscall(call, &header, sets.data()) == 0;
}

// Only root keeps its capabilities across exec unasked. The kernel clears these ones in a process
// that enters a pod's user namespace.
Result<> pass_capabilities_on() {
  CapabilitySets sets{};
  if (!exchange_capabilities(SYS_capget, sets)) return os_fail("read capabilities");
  for (auto& half : sets) half.inheritable = half.permitted;
  if (!exchange_capabilities(SYS_capset, sets)) return os_fail("keep capabilities");
  for (unsigned bit = 0; ::prctl(PR_CAP_AMBIENT, PR_CAP_AMBIENT_RAISE, bit, 0, 0) == 0; ++bit) {
  }
  return errno == EINVAL ? Result<>() : os_fail("keep capabilities");  // Past the last one.
}

Result<uint32_t> own_range_in(const char* file, const std::string& name) {
  const auto table = read_file(file);
  if (!table && !table.failed_with(Code::kNotFound)) return table.error();
  if (const auto start = find_sub_range(table ? *table : "", name, kStartingUser)) return *start;
  return fail(Code::kUnsupported,
              "{} gives the user {} no range of {} ids{}run `sudo usermod --add-subuids RANGE "
              "--add-subgids RANGE {}` with a RANGE that it lacks, such as 1000000-1065535",
              file, name, kIdsPerPod, kBeforeRemedy, name);
}

Result<> map_ids_of(pid_t pid, const SubIds& ids) {
  const auto map = [pid](const char* tool, uint32_t start, uint32_t own) {
    const std::string count = std::to_string(kIdsPerPod);
    return run_tool({tool, std::to_string(pid), "0", std::to_string(start), count, count,
                     std::to_string(own), "1"});
  };
  Result<> mapped = map("newuidmap", ids.users, ::geteuid());
  if (mapped) mapped = map("newgidmap", ids.groups, ::getegid());
  if (!mapped.failed_with(Code::kUnsupported)) return mapped;
  return fail(Code::kUnsupported, "{}{}run `sudo apt-get install uidmap`", mapped.error().message,
              kBeforeRemedy);
}

// With the setting that is to blame, where one is.
Error refusal_of_users(const Error& cause) {
  const auto says = [](const char* setting, std::string_view value) {
    const auto text = read_file(Path("/proc/sys") / setting);
    return text && trim(*text) == value;
  };
  const char* remedy = "leave the container or the seccomp filter that forbids them, or use sudo";
  if (says("user/max_user_namespaces", "0")) {
    remedy = "run `sudo sysctl user.max_user_namespaces=32768`";
  } else if (says("kernel/unprivileged_userns_clone", "0")) {
    remedy = "run `sudo sysctl kernel.unprivileged_userns_clone=1`";
  } else if (says("kernel/apparmor_restrict_unprivileged_userns", "1")) {
    remedy = "load Sandbar's AppArmor profile, as install.md says";
  }
  return fail(Code::kForbidden, "an ordinary user needs user namespaces: {}{}{}", cause.message,
              kBeforeRemedy, remedy);
}

// The ids must be mapped from outside, so a child that stays there does it, and says what failed.
Result<> make_own_users(const SubIds& ids) {
  std::array<int, 2> ends{};
  if (::socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) {
    return os_fail("create a socket pair");
  }
  Fd ours(ends[0]);
  Fd theirs(ends[1]);
  const pid_t self = ::getpid();
  const pid_t mapper = ::fork();
  if (mapper < 0) return os_fail("start a process");
  if (mapper == 0) {
    ours = {};
    if (char go = 0; ::read(theirs.get(), &go, 1) != 1) ::_exit(1);
    const Result<> mapped = map_ids_of(self, ids);
    if (!mapped) (void)write_all(theirs.get(), mapped.error().message);
    ::_exit(mapped ? 0 : 1);
  }
  theirs = {};
  Result<> made = ::unshare(CLONE_NEWUSER) == 0 ? write_all(ours.get(), "1")
                                                : refusal_of_users(os_fail("create one"));
  ::shutdown(ours.get(), SHUT_WR);
  const auto complaint = read_all(ours.get(), size_t{64} << 10U);
  int status = -1;
  TEMP_FAILURE_RETRY(::waitpid(mapper, &status, 0));
  if (!made || status == 0) return made;
  return fail(Code::kUnsupported, "map the user's subordinate ids: {}",
              complaint ? *complaint : complaint.error().message);
}

ino_t namespace_number(const Fd& space) {
  struct stat facts{};
  return ::fstat(space.get(), &facts) == 0 ? facts.st_ino : 0;
}

}  // namespace

bool is_rootless() { return kStartingUser != 0; }

std::optional<uint32_t> find_sub_range(std::string_view table, std::string_view name,
                                       uint32_t uid) {
  for (const std::string_view line : split(table, '\n')) {
    const auto fields = split(line, ':');
    if (fields.size() != 3 || (fields[0] != name && parse_number<uint32_t>(fields[0]) != uid)) {
      continue;
    }
    const auto start = parse_number<uint32_t>(fields[1]);
    if (start && parse_number<uint32_t>(fields[2]).value_or(0) >= kIdsPerPod) return start;
  }
  return std::nullopt;
}

Result<SubIds> own_sub_ids() {
  const passwd* account = ::getpwuid(kStartingUser);  // NOLINT(concurrency-mt-unsafe)
  if (account == nullptr) {
    return fail(Code::kUnsupported,
                "user {} has no account, and so no subordinate ids{}make one with `useradd`",
                kStartingUser, kBeforeRemedy);
  }
  const std::string name = account->pw_name;
  TRY_ASSIGN(const uint32_t users, own_range_in("/etc/subuid", name));
  TRY_ASSIGN(const uint32_t groups, own_range_in("/etc/subgid", name));
  return SubIds{users, groups};
}

Result<> enter_own_users(const SubIds& ids, int users) {
  if (users < 0) {
    TRY(make_own_users(ids));
  } else if (::setns(users, CLONE_NEWUSER) != 0) {
    return os_fail("join the user namespace of the sandboxes that are running");
  }
  if (::unshare(CLONE_NEWNS) != 0) return refusal_of_users(os_fail("create a mount namespace"));
  return pass_capabilities_on();
}

Result<Fd> outermost_users_of(pid_t pid) {
  TRY_ASSIGN(const Fd ours, open_file("/proc/self/ns/user", O_RDONLY));
  TRY_ASSIGN(Fd users, open_file(fmt::format("/proc/{}/ns/user", pid), O_RDONLY));
  // The kernel nests them 32 deep at the most, and gives none above ours.
  while (Fd parent{::ioctl(users.get(), NS_GET_PARENT)}) {
    if (namespace_number(parent) == namespace_number(ours)) return users;
    users = std::move(parent);
  }
  return Fd();
}

bool drop_capabilities() {
  CapabilitySets none{};
  return exchange_capabilities(SYS_capset, none);
}

}  // namespace sandbar::node

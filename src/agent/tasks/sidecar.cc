#include "agent/tasks/sidecar.h"

#include <sched.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <climits>

#include "agent/folder.h"
#include "base/envd.h"
#include "base/task_protocol.h"

namespace sandbar::tasks {
namespace {

constexpr std::array<std::string_view, 2> kContainerMarks{"SANDBOX_MAIN_CONTAINER",
                                                          task_protocol::kContainerVariable};

Result<StringMap> read_pairs(int process, const char* file, char separator, char sign) {
  TRY_ASSIGN(const Fd source, open_file(file, O_RDONLY, 0, process));
  TRY_ASSIGN(const std::string text, read_all(source.get(), size_t{8} << 20U));
  StringMap pairs;
  for (const std::string_view entry : split(text, separator)) {
    if (!entry.empty()) pairs.emplace(cut(entry, sign));
  }
  return pairs;
}

Result<> read_identity(MainContainer& container) {
  TRY_ASSIGN(StringMap status, read_pairs(container.process.get(), "status", '\n', ':'));
  const auto uid = parse_number<uid_t>(cut(trim(status["Uid"]), '\t').first);
  const auto gid = parse_number<gid_t>(cut(trim(status["Gid"]), '\t').first);
  if (!uid || !gid) return fail(Code::kInternal, "the main container's user cannot be read");
  container.account = {.name = std::to_string(*uid), .uid = *uid, .gid = *gid};
  for (const std::string_view word : split(trim(status["Groups"]), ' ')) {
    if (const auto group = parse_number<gid_t>(word)) container.account.groups.push_back(*group);
  }
  const std::string_view bounds = trim(status["CapBnd"]);
  std::from_chars(bounds.begin(), bounds.end(), container.capabilities, 16);
  container.no_new_privileges = trim(status["NoNewPrivs"]) == "1";
  std::array<char, PATH_MAX> path{};
  const ssize_t size = ::readlinkat(container.process.get(), "cwd", path.data(), path.size());
  container.workdir = size > 0 ? std::string(path.data(), size) : "/";
  return {};
}

}  // namespace

Result<MainContainer> find_main_container(std::string_view name) {
  std::vector<int> pids = agent::numbers_in("/proc");
  std::ranges::sort(pids);
  for (const int pid : pids) {
    auto process = open_file(fmt::format("/proc/{}", pid), O_RDONLY | O_DIRECTORY);
    if (!process || pid == ::getpid()) continue;
    auto environment = read_pairs(process->get(), "environ", '\0', '=');
    if (!environment) continue;
    // A task goes without the marks, so that it is never taken for the container.
    bool marked = false;
    for (const std::string_view mark : kContainerMarks) {
      const auto value = environment->extract(std::string(mark));
      marked = marked || (value && value.mapped() == name);
    }
    if (!marked) continue;
    environment->erase(std::string(envd::kInitDigestVariable));
    environment->erase(std::string(task_protocol::kKeyDigestVariable));
    MainContainer container{.process = std::move(*process), .environment = std::move(*environment)};
    TRY(read_identity(container));
    return container;
  }
  return fail(Code::kNotFound,
              "no process has {}={}: sidecar mode needs a container of that name, "
              "shareProcessNamespace, and the capability SYS_PTRACE",
              kContainerMarks[0], name);
}

Result<> enter(const MainContainer& container) {
  const int process = container.process.get();
  const auto root = open_file("root", O_PATH, 0, process);
  if (!root) return root.error().within("enter the main container");
  // This needs SYS_ADMIN. Without it the root is enough: it leads to the container's mounts, and a
  // pod shares the rest.
  for (const char* name : {"ns/ipc", "ns/uts", "ns/net", "ns/mnt"}) {
    if (const auto space = open_file(name, O_RDONLY, 0, process)) ::setns(space->get(), 0);
  }
  if (::fchdir(root->get()) != 0 || ::chroot(".") != 0) {
    return os_fail("enter the main container's root, which needs the capability SYS_CHROOT");
  }
  for (unsigned bit = 0; bit < 64; ++bit) {
    if (((container.capabilities >> bit) & 1U) != 0 || ::prctl(PR_CAPBSET_READ, bit) != 1) continue;
    if (::prctl(PR_CAPBSET_DROP, bit) != 0) {
      return os_fail("give up the executor's capabilities, which needs the capability SETPCAP");
    }
  }
  if (container.no_new_privileges && ::prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0) {
    return os_fail("set no_new_privs");
  }
  return {};
}

}  // namespace sandbar::tasks

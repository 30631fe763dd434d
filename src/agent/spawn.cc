#include "agent/spawn.h"

#include <sched.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>

#include "agent/folder.h"

namespace sandbar::agent {
namespace {

constexpr const char* kOomScoreFile = "/proc/self/oom_score_adj";

enum class SpawnStep : std::uint8_t { kPrepare, kBecomeUser, kEnterFolder, kExecute };

// All that the child needs, made ahead: it borrows the agent's memory, so it may not allocate.
struct ChildPlan {
  const Launch& launch;
  std::vector<std::string> programs;
  std::vector<char*> argv;
  std::vector<char*> envp;
  std::string_view oom_score;
  // Written by the child.
  SpawnStep step = SpawnStep::kPrepare;
  int error = 0;
};

std::string raised_oom_score() {
  const auto own = read_file(kOomScoreFile);
  const int score = own ? parse_number<int>(trim(*own)).value_or(0) : 0;
  return std::to_string(std::min(score + 500, 1000));
}

std::vector<std::string> places_to_find(const std::string& program, const StringMap& environment) {
  const auto search = environment.find("PATH");
  if (program.find('/') != std::string::npos || search == environment.end()) return {program};
  std::vector<std::string> places;
  for (const auto folder : split(search->second, ':')) places.push_back(join_path(folder, program));
  return places;
}

std::vector<char*> pointers_to(const std::vector<std::string>& strings) {
  std::vector<char*> pointers;
  pointers.reserve(strings.size() + 1);
  // NOLINTNEXTLINE(cppcoreguidelines-pro-type-const-cast): execve does not write to them.
  for (const std::string& text : strings) pointers.push_back(const_cast<char*>(text.c_str()));
  pointers.push_back(nullptr);
  return pointers;
}

bool prepare_child(const ChildPlan& plan) {
  const Launch& launch = plan.launch;
  if (::setsid() < 0) return false;
  for (int fd = 0; launch.stdio && fd < 3; ++fd) {
    if (::dup2((*launch.stdio)[fd], fd) < 0) return false;
  }
  if (launch.on_terminal && ::ioctl(STDIN_FILENO, TIOCSCTTY, 0) != 0) return false;
  // A command can run without these two, where the kernel lacks them.
  if (const Fd score(::open(kOomScoreFile, O_WRONLY | O_CLOEXEC)); score && launch.expendable) {
    std::ignore = ::write(score.get(), plan.oom_score.data(), plan.oom_score.size());
  }
  if (launch.mark) {
    const rlimit mark{*launch.mark, *launch.mark};
    // gVisor refuses the first, and does not enforce the second.
    if (::setrlimit(RLIMIT_LOCKS, &mark) != 0) ::setrlimit(RLIMIT_RSS, &mark);
  }
  return true;
}

// The C library's wrappers would try to change the agent's threads too.
bool become(const Account& account) {
  return account.is_agent() ||
         (::syscall(SYS_setgroups, account.groups.size(), account.groups.data()) == 0 &&
          ::syscall(SYS_setresgid, account.gid, account.gid, account.gid) == 0 &&
          ::syscall(SYS_setresuid, account.uid, account.uid, account.uid) == 0);
}

// Returns only on failure, with its errno.
int execute_child(ChildPlan& plan) {
  if (!prepare_child(plan)) return errno;
  plan.step = SpawnStep::kBecomeUser;
  if (!become(plan.launch.account)) return errno;
  plan.step = SpawnStep::kEnterFolder;
  if (::chdir(plan.launch.cwd.c_str()) != 0) return errno;
  plan.step = SpawnStep::kExecute;
  sigset_t none;
  ::sigemptyset(&none);
  ::pthread_sigmask(SIG_SETMASK, &none, nullptr);
  int error = ENOENT;
  for (const std::string& program : plan.programs) {
    ::execve(program.c_str(), plan.argv.data(), plan.envp.data());
    if (errno == ENOENT || errno == ENOTDIR) continue;
    error = errno;
    if (error != EACCES) break;
  }
  return error;
}

int child_main(void* argument) {
  auto& plan = *static_cast<ChildPlan*>(argument);
  plan.error = execute_child(plan);
  return 127;
}

Error failure_of(const ChildPlan& plan) {
  const Launch& launch = plan.launch;
  if (plan.step == SpawnStep::kPrepare) return from_errno(plan.error, "prepare a process");
  if (plan.step == SpawnStep::kBecomeUser) {
    return from_errno(plan.error, "become user " + quote(launch.account.name));
  }
  Error error =
      from_errno(plan.error, plan.step == SpawnStep::kEnterFolder ? "enter cwd " + quote(launch.cwd)
                                                                  : "run " + quote(launch.argv[0]));
  if (error.code != Code::kExhausted) error.code = Code::kInvalid;
  return error;
}

}  // namespace

Result<pid_t> spawn(const Launch& launch) {
  static const std::string kOomScore = raised_oom_score();
  std::vector<std::string> variables;
  for (const auto& [name, value] : launch.environment) {
    variables.push_back(fmt::format("{}={}", name, value));
  }
  ChildPlan plan{launch, places_to_find(launch.argv[0], launch.environment),
                 pointers_to(launch.argv), pointers_to(variables), kOomScore};
  alignas(16) std::array<char, 16384> stack;
  const pid_t pid =
      ::clone(child_main, stack.data() + stack.size(), CLONE_VM | CLONE_VFORK | SIGCHLD, &plan);
  // The child's change of user has marked the memory that it shared as not to be read, and CRIU
  // could then not save a restored agent again.
  if (pid > 0) ::prctl(PR_SET_DUMPABLE, 1);
  if (pid < 0 && errno == EAGAIN) {
    return fail(Code::kExhausted, "start {}: the sandbox is at its process limit",
                quote(launch.argv[0]));
  }
  if (pid < 0) return os_fail("start {}", quote(launch.argv[0]));
  if (plan.error != 0) return failure_of(plan);
  return pid;
}

Result<> seal_descriptors() {
  for (int fd = 0; fd < 3; ++fd) {
    if (::fcntl(fd, F_GETFD) < 0 && ::open("/dev/null", O_RDWR) != fd) {
      return os_fail("open /dev/null");
    }
  }
  if (::close_range(3, ~0U, CLOSE_RANGE_CLOEXEC) == 0) return {};
  for (const int fd : numbers_in("/proc/self/fd")) {  // Linux before 5.11, and gVisor.
    if (fd > 2) ::fcntl(fd, F_SETFD, FD_CLOEXEC);
  }
  return {};
}

}  // namespace sandbar::agent

#include "node/launcher/container.h"

#include <grp.h>
#include <linux/capability.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sched.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>

#include "base/envd.h"
#include "base/text.h"
#include "node/kernel/cgroups.h"
#include "node/kernel/process.h"
#include "node/kernel/seccomp.h"
#include "node/launcher/rootfs.h"
#include "node/launcher/wire.h"
#include "node/spec/users.h"

namespace sandbar::node {
namespace {

constexpr size_t kMostExecOutput = 1024;

// The sandbox may have put anything there, such as a pipe that never ends.
std::string read_table(const char* path) {
  const auto file = open_file(path, O_RDONLY | O_NONBLOCK | O_NOCTTY);
  struct stat facts{};
  if (!file || ::fstat(file->get(), &facts) != 0 || !S_ISREG(facts.st_mode)) return {};
  auto text = read_all(file->get(), size_t{4} << 20U);
  return text ? std::move(*text) : std::string();
}

Result<> take_ids(uint32_t uid, uint32_t gid, const std::vector<uint32_t>& groups) {
  if (::setgroups(groups.size(), groups.data()) != 0 || ::setresgid(gid, gid, gid) != 0 ||
      ::setresuid(uid, uid, uid) != 0) {
    return os_fail("run as user {} and group {} (ids go up to {})", uid, gid, kIdsPerPod - 1);
  }
  return {};
}

Result<> enter_users(int users) {
  if (::setns(users, CLONE_NEWUSER) != 0) return os_fail("enter the pod's user namespace");
  return take_ids(0, 0, {});
}

Result<> drop_privileges(const ProcessSpec& process, const Account& account) {
  for (unsigned bit = 0; bit < 64; ++bit) {
    if (((process.capabilities >> bit) & 1U) != 0 || ::prctl(PR_CAPBSET_DROP, bit) == 0) continue;
    if (errno == EINVAL) break;  // Past the last one that the kernel has.
    return os_fail("drop capabilities");
  }
  TRY(take_ids(account.uid, account.gid, account.groups));
  __user_cap_header_struct header{.version = _LINUX_CAPABILITY_VERSION_3};
  std::array<__user_cap_data_struct, 2> sets{};
  if (::syscall(SYS_capget, &header, sets.data()) != 0) return os_fail("read capabilities");
  for (size_t half = 0; half < sets.size(); ++half) {
    const uint32_t kept = sets[half].permitted & (process.capabilities >> (32 * half));
    sets[half] = {.effective = kept, .permitted = kept};
  }
  if (::syscall(SYS_capset, &header, sets.data()) != 0) return os_fail("drop capabilities");
  if (process.no_new_privileges && ::prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0) {
    return os_fail("set no_new_privs");
  }
  return {};
}

// The agent stays root, and itself runs commands as the container's user.
Result<> confine(ProcessSpec& process, const std::string& seccomp, bool agent) {
  Account account;
  if (!agent || process.refuse_root) {
    TRY_ASSIGN(account,
               find_account(process.user, read_table("/etc/passwd"), read_table("/etc/group")));
    if (process.refuse_root && account.uid == 0) {
      return fail(Code::kForbidden, "runAsNonRoot is set, and the container's user is root");
    }
  }
  const auto is_home = [](const std::string& entry) { return entry.starts_with("HOME="); };
  if (agent) {
    account = {};
  } else if (std::ranges::none_of(process.env, is_home)) {
    process.env.push_back("HOME=" + account.home);
  }
  account.groups.insert(account.groups.end(), process.groups.begin(), process.groups.end());

  if (::chdir(process.workdir.c_str()) != 0) return os_fail("enter {}", quote(process.workdir));
  if (!process.privileged) TRY(load_seccomp(seccomp));
  TRY(drop_privileges(process, account));
  ::umask(022);
  sigset_t none;
  ::sigemptyset(&none);
  ::pthread_sigmask(SIG_SETMASK, &none, nullptr);
  return {};
}

Outcome cannot_execute(std::string_view program) {
  const int cause = errno;
  return {kCannotExecute, from_errno(cause, "execute " + quote(program)).message};
}

Outcome execute(ProcessSpec& process) {
  std::vector<char*> env = c_strings(process.env);
  environ = env.data();  // The search is by the container's PATH.
  ::execvp(process.command[0].c_str(), c_strings(process.command).data());
  environ = nullptr;
  return cannot_execute(process.command[0]);
}

Result<> listen_for_agent() {
  TRY_ASSIGN(Fd socket, make_agent_listener());
  if (::dup2(socket.get(), kAgentListenFd) < 0) return os_fail("pass the agent its socket");
  if (socket.get() == kAgentListenFd) socket.release();
  return {};
}

Outcome run_agent(std::vector<std::string> command, ProcessSpec& process) {
  ::fexecve(wire::kAgentFd, c_strings(command).data(), c_strings(process.env).data());
  return cannot_execute(command[0]);
}

Outcome execute_agent(ProcessSpec& process) {
  return run_agent(
      agent_command({"sandbar-agent", "--listen-fd", std::to_string(kAgentListenFd)}, process),
      process);
}

// The launcher's is the host's own /dev/null.
Result<> reopen_input() {
  TRY_ASSIGN(const Fd null, open_file("/dev/null", O_RDONLY | O_NONBLOCK | O_NOCTTY));
  if (::dup2(null.get(), STDIN_FILENO) < 0) return os_fail("redirect input");
  return {};
}

}  // namespace

// The mode lets any of the container's users open /dev/stdout.
Result<> send_output_to(int pipe) {
  if (::fchmod(pipe, 0622) != 0 || ::dup2(pipe, STDOUT_FILENO) < 0 ||
      ::dup2(pipe, STDERR_FILENO) < 0) {
    return os_fail("redirect output");
  }
  return {};
}

Result<> join_cgroups(const std::vector<std::string>& cgroups) {
  TRY(join_v1(cgroups));
  // If the whole machine runs out of memory, a sandbox should go before the server.
  (void)write_file("/proc/self/oom_score_adj", "500");
  return {};
}

Result<Outcome> watch_command(pid_t pid, int output, int reply) {
  TRY_ASSIGN(const Fd process, open_process(pid));
  Outcome outcome;
  std::array<pollfd, 3> events{{{output, POLLIN}, {process.get(), POLLIN}, {reply, POLLIN}}};
  while (events[1].revents == 0 && events[2].revents == 0) {
    if (TEMP_FAILURE_RETRY(::poll(events.data(), events.size(), -1)) < 0) break;
    if (events[0].revents == 0) continue;
    std::array<char, 4096> buffer{};
    const ssize_t size = ::read(output, buffer.data(), buffer.size());
    if (size <= 0) events[0].fd = -1;
    outcome.output.append(buffer.data(), std::clamp<ssize_t>(size, 0, kMostExecOutput));
    outcome.output.resize(std::min(outcome.output.size(), kMostExecOutput));
  }
  if (events[1].revents == 0) {
    ::kill(-pid, SIGKILL);
    ::kill(pid, SIGKILL);
  }
  siginfo_t ended{};
  if (::waitid(P_PID, pid, &ended, WEXITED) != 0) return os_fail("wait for a command");
  outcome.status = exit_status(ended);
  return outcome;
}

Result<Fd> make_agent_listener() {
  Fd socket(::socket(AF_INET, SOCK_STREAM, 0));
  const int on = 1;
  const sockaddr_in address{
      .sin_family = AF_INET, .sin_port = htons(envd::kPort), .sin_addr = {htonl(INADDR_LOOPBACK)}};
  if (!socket || ::setsockopt(socket.get(), SOL_SOCKET, SO_REUSEADDR, &on, sizeof on) != 0 ||
      ::setsockopt(socket.get(), IPPROTO_TCP, TCP_NODELAY, &on, sizeof on) != 0 ||
      ::bind(socket.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0 ||
      ::listen(socket.get(), SOMAXCONN) != 0) {
    return os_fail("listen on the agent's port {}", envd::kPort);
  }
  return socket;
}

std::vector<std::string> agent_command(std::vector<std::string> command,
                                       const ProcessSpec& process) {
  if (!process.user.empty()) command.insert(command.end(), {"--user", process.user});
  if (process.workdir != "/") command.insert(command.end(), {"--workdir", process.workdir});
  if (!process.command.empty()) command.emplace_back("--");
  command.insert(command.end(), process.command.begin(), process.command.end());
  return command;
}

std::vector<std::string> folders_of(const std::vector<Cgroup>& cgroups) {
  std::vector<std::string> folders(cgroups.size());
  std::ranges::transform(cgroups, folders.begin(), &Cgroup::folder);
  return folders;
}

int32_t exit_status(const siginfo_t& ended) {
  return ended.si_code == CLD_EXITED ? ended.si_status : 128 + ended.si_status;
}

Result<Outcome> become_container(RunRequest request, const std::string& seccomp, int home, int log,
                                 int reply) {
  close_all_but({wire::kAgentFd, wire::kWorkLockFd, home, log, reply});
  ::setsid();
  // The pod's other containers can see this process already. They must not be able to trace it, nor
  // to stop it while it holds the lock, as they could once it has their user.
  const bool in_sight = !request.pid_namespace_of.empty();
  if (in_sight) ::prctl(PR_SET_DUMPABLE, 0);
  TRY(join_cgroups(folders_of(request.cgroups)));
  TRY(send_output_to(log));
  {
    TRY_ASSIGN(const Fd users, enter_container(request, home));
    if (in_sight) ::close(wire::kWorkLockFd);
    if (users) TRY(enter_users(users.get()));
    // CRIU saves only mounts that belong to the pod's user namespace. All in the copy are locked.
    if (users && ::unshare(CLONE_NEWNS) != 0) return os_fail("give the pod its mounts");
    if (in_sight) ::prctl(PR_SET_DUMPABLE, 0);  // A change of user may have undone it.
  }
  // No path of the image may lead through /proc/self/fd to anything of the host.
  close_all_but({wire::kAgentFd, wire::kWorkLockFd, reply});
  TRY(reopen_input());
  if (request.agent) TRY(listen_for_agent());
  // Only now may a later server take this process for a container.
  if (!in_sight) ::close(wire::kWorkLockFd);
  TRY(confine(request.process, seccomp, request.agent));
  if (request.agent) return execute_agent(request.process);
  if (request.pause) return run_agent({"sandbar-agent", "--pause"}, request.process);
  if (request.process.command.empty()) return Outcome{};
  return execute(request.process);
}

Result<Outcome> run_in_container(ExecRequest request, const std::string& seccomp, int container,
                                 int reply) {
  close_all_but({wire::kWorkLockFd, container, reply});
  TRY(join_cgroups(request.cgroups));
  ::close(wire::kWorkLockFd);  // From here on, the cgroups find this process.
  if (::setns(container, CLONE_NEWNS | CLONE_NEWPID | CLONE_NEWNET | CLONE_NEWIPC | CLONE_NEWUTS |
                             CLONE_NEWCGROUP) != 0) {
    return os_fail("enter the container");
  }
  if (request.own_users) TRY(enter_users(container));
  ::close(container);
  TRY(reopen_input());
  TRY(confine(request.process, seccomp, false));
  ::prctl(PR_SET_DUMPABLE, 0);

  // Only the child is in the container's pid namespace, and it is born with no privilege to steal.
  std::array<int, 2> pipe{};
  if (::pipe2(pipe.data(), O_CLOEXEC) != 0) return os_fail("create a pipe");
  const pid_t pid = ::fork();
  if (pid < 0) return os_fail("start a command");
  if (pid == 0) {
    ::close(reply);
    ::setsid();
    if (send_output_to(pipe[1])) (void)write_all(STDERR_FILENO, execute(request.process).output);
    ::_exit(kCannotExecute);
  }
  ::close(pipe[1]);
  return watch_command(pid, pipe[0], reply);
}

}  // namespace sandbar::node

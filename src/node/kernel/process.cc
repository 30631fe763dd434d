#include "node/kernel/process.h"

#include <linux/sched.h>
#include <poll.h>
#include <sched.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <thread>

#include "base/log.h"
#include "base/text.h"
#include "node/kernel/rootless.h"

namespace sandbar::node {
namespace {

Result<> enter_network(int network) {
  if (network < 0 && ::unshare(CLONE_NEWNET) != 0) return os_fail("create a network namespace");
  if (network >= 0 && ::setns(network, CLONE_NEWNET) != 0) {
    return os_fail("enter a network namespace");
  }
  return {};
}

// Only root may return to the host's network.
Result<Fd> on_thread_in_network(int network, const std::function<Result<Fd>()>& work) {
  Result<Fd> made = Fd();
  try {
    std::thread([&] {
      const Result<> entered = enter_network(network);
      made = entered ? work() : entered.error();
    }).join();
  } catch (const std::system_error& error) {
    return from_errno(error.code().value(), "start a thread");
  }
  return made;
}

}  // namespace

Result<ProcessFacts> parse_process_stat(std::string_view stat) {
  // The process chooses its own name, which may hold spaces and brackets.
  const size_t name_end = stat.rfind(") ");
  if (name_end != std::string_view::npos) {
    if (const auto fields = split(stat.substr(name_end + 2), ' '); fields.size() > 19) {
      const auto parent = parse_number<pid_t>(fields[1]);
      const auto ticks = parse_number<int64_t>(fields[19]);
      if (parent && ticks) return ProcessFacts{*parent, *ticks};
    }
  }
  return fail(Code::kInternal, "not the status of a process: {}", quote(stat));
}

Result<ProcessFacts> process_facts(pid_t pid) {
  TRY_ASSIGN(const std::string stat, read_file(fmt::format("/proc/{}/stat", pid)));
  return parse_process_stat(stat);
}

const std::string& boot_id() {
  static const std::string kId = [] {
    const auto text = read_file("/proc/sys/kernel/random/boot_id");
    return text ? std::string(trim(*text)) : std::string();
  }();
  return kId;
}

Result<Fd> open_process(pid_t pid) {
  Fd process(static_cast<int>(::syscall(SYS_pidfd_open, pid, 0)));
  if (!process) return os_fail("open process {}", pid);
  return process;
}

bool send_signal(int pidfd, int signal) {
  return ::syscall(SYS_pidfd_send_signal, pidfd, signal, nullptr, 0) == 0;
}

bool has_exited(int pidfd) {
  pollfd exit{.fd = pidfd, .events = POLLIN};
  return ::poll(&exit, 1, 0) > 0;
}

Result<pid_t> fork_into(uint64_t namespaces, int cgroup) {
  clone_args arguments{.flags = namespaces, .exit_signal = SIGCHLD};
  if (cgroup >= 0) {
    arguments.flags |= CLONE_INTO_CGROUP;
    arguments.cgroup = cgroup;
  }
  const auto pid = static_cast<pid_t>(::syscall(SYS_clone3, &arguments, sizeof arguments));
  if (pid < 0) return os_fail("create a process with clone3");
  return pid;
}

Result<pid_t> fork_beside(int pidfd, int cgroup) {
  TRY_ASSIGN(const Fd own, open_file("/proc/self/ns/pid", O_RDONLY));
  if (::setns(pidfd, CLONE_NEWPID) != 0) return os_fail("join the pod's pid namespace");
  const Result<pid_t> pid = fork_into(0, cgroup);
  // Every later child would be born in that pod.
  if ((!pid || *pid != 0) && ::setns(own.get(), CLONE_NEWPID) != 0) std::abort();
  return pid;
}

void close_all_but(std::vector<int> kept) {
  std::ranges::sort(kept);
  int next = STDERR_FILENO + 1;
  for (const int fd : kept) {
    if (fd > next) ::close_range(next, fd - 1, 0);
    next = std::max(next, fd + 1);
  }
  ::close_range(next, ~0U, 0);
}

// The PATH that serve is started with often lacks the sbin folders.
Result<Path> find_tool(const std::string& name) {
  for (const char* folder : {"/usr/local/sbin", "/usr/sbin", "/sbin", "/usr/bin", "/bin"}) {
    Path path = Path(folder) / name;
    if (::access(path.c_str(), X_OK) == 0) return path;
  }
  return fail(Code::kUnsupported, "the program {} is not installed", name);
}

Result<> run_tool(std::vector<std::string> command, int worst) {
  TRY_ASSIGN(const Path program, find_tool(command.front()));
  const Fd output(::memfd_create("output", MFD_CLOEXEC));
  if (!output) return os_fail("run {}", command.front());
  TRY_ASSIGN(const pid_t pid, spawn_program({.command = command,
                                             .fds = {Spawn::kDevNull, output.get(), output.get()},
                                             .program = program,
                                             .own_session = true},
                                            "run " + command.front()));

  int status = 0;
  TEMP_FAILURE_RETRY(::waitpid(pid, &status, 0));
  if (WIFEXITED(status) && WEXITSTATUS(status) <= worst) return {};
  std::array<char, 1024> text{};
  const ssize_t size = std::max<ssize_t>(0, ::pread(output.get(), text.data(), text.size(), 0));
  return fail(Code::kInternal, "{} failed: {}", command.front(),
              trim(std::string_view(text.data(), size)));
}

Result<pid_t> spawn_detached(const Path& program, const std::vector<std::string>& command,
                             std::vector<int> fds, bool with_variables) {
  fds.insert(fds.begin(), STDERR_FILENO + 1, Spawn::kDevNull);
  Spawn spawn{.command = command,
              .fds = std::move(fds),
              .program = program,
              .folder = "/",
              .own_session = true};
  if (!with_variables) spawn.variables.emplace();
  return spawn_program(std::move(spawn), "start the " + command.at(1));
}

bool wait_until(Duration limit, const std::function<bool()>& done) {
  const auto deadline = std::chrono::steady_clock::now() + limit;
  for (Duration pause = 500us; !done(); pause = std::min<Duration>(pause * 2, 20ms)) {
    if (std::chrono::steady_clock::now() >= deadline) return false;
    std::this_thread::sleep_for(pause);
  }
  return true;
}

Result<Fd> lock_file(const Path& path, int flags, int operation, Duration limit) {
  TRY_ASSIGN(Fd file, open_file(path, flags));
  if (!wait_until(limit, [&] { return ::flock(file.get(), operation | LOCK_NB) == 0; })) {
    return fail(Code::kTimeout, "{} is still in use", path.native());
  }
  return file;
}

Result<Fd> sealed_file(const char* name, std::string_view bytes) {
  Fd file(::memfd_create(name, MFD_CLOEXEC | MFD_ALLOW_SEALING));
  if (!file) return os_fail("create a file in memory");
  TRY(write_all(file.get(), bytes));
  if (::fchmod(file.get(), 0555) != 0) return os_fail("protect a file in memory");
  if (::fcntl(file.get(), F_ADD_SEALS, F_SEAL_SEAL | F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_WRITE) !=
          0 ||
      ::lseek(file.get(), 0, SEEK_SET) != 0) {
    return os_fail("seal a file in memory");
  }
  return file;
}

Result<Fd> in_network(int network, const std::function<Result<Fd>()>& work) {
  if (is_rootless()) return on_thread_in_network(network, work);
  TRY_ASSIGN(const Fd own, open_file("/proc/thread-self/ns/net", O_RDONLY));
  TRY(enter_network(network));
  auto made = work();
  if (::setns(own.get(), CLONE_NEWNET) != 0) {
    // Going on would open the server's sockets inside a sandbox.
    log::error("{}", os_fail("return to the host's network namespace").message);
    std::abort();
  }
  return made;
}

}  // namespace sandbar::node

// The launcher: a small single-threaded process that forks for each request of one server. It is
// the parent of the containers that it starts, so it outlives that server until they have ended, to
// keep their logs and their exit statuses. One that has its fill of containers leaves new requests
// to another.
#include <sched.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <deque>
#include <map>

#include "node/criu/workers.h"
#include "node/kernel/cgroups.h"
#include "node/kernel/mounts.h"
#include "node/kernel/process.h"
#include "node/kernel/seccomp.h"
#include "node/launcher/container.h"
#include "node/launcher/container_log.h"
#include "node/launcher/home.h"
#include "node/launcher/run_record.h"
#include "node/launcher/sys_view.h"
#include "node/launcher/wire.h"
#include "node/oci/shim.h"

namespace sandbar::node {
namespace {

// A fork copies two descriptors for each of them, and each wait looks at them all.
constexpr size_t kContainersPerLauncher = 256;

Time wall_time() { return std::chrono::floor<Duration>(std::chrono::system_clock::now()); }

Result<pid_t> fork_container(const RunRequest& request, int cgroup) {
  if (request.pid_namespace_of.empty())
    return fork_into(request.host_pid ? 0 : CLONE_NEWPID, cgroup);
  TRY_ASSIGN(const RunRecord record,
             read_run_record(run_record_path(request.folder, request.pid_namespace_of)));
  TRY_ASSIGN(const Fd process, find_process(record));
  return fork_beside(process.get(), cgroup);
}

class Launcher {
 public:
  Result<> serve() {
    sigset_t child_ended;
    ::sigemptyset(&child_ended);
    ::sigaddset(&child_ended, SIGCHLD);
    ::pthread_sigmask(SIG_BLOCK, &child_ended, nullptr);
    signals_ = Fd(::signalfd(-1, &child_ended, SFD_CLOEXEC | SFD_NONBLOCK));
    epoll_ = Fd(::epoll_create1(EPOLL_CLOEXEC));
    TRY(watch(signals_.get(), kSignalsKey));
    TRY(watch(wire::kControlFd, kControlKey));

    while (serving_ || !containers_.empty() || !restores_.empty()) {
      epoll_event event{};
      if (::epoll_wait(epoll_.get(), &event, 1, resting_.empty() ? -1 : 100) == 1) {
        const auto key = static_cast<pid_t>(event.data.fd);
        if (key == kSignalsKey) reap();
        if (key == kControlKey) take_request((event.events & EPOLLHUP) != 0);
        if (key > 0) copy_log(key);
      }
      wake_logs();
    }
    // What a worker has half made must be gone before the life lock is.
    while (::wait(nullptr) > 0) {
    }
    return {};
  }

 private:
  // Other keys are the pids of containers that have output.
  static constexpr pid_t kSignalsKey = -1;
  static constexpr pid_t kControlKey = -2;

  struct Container {
    Path record;
    ContainerLog log;
    Fd home;
  };

  // A container that a worker has CRIU make. It is ours once that worker has ended.
  struct Restore {
    RunRequest request;
    Container container;
    Fd reply;
    Fd result;     // The worker writes the container's pid here.
    Fd work_lock;  // A later server must find its record.
  };

  Result<> watch(int fd, pid_t key) {
    epoll_event event{.events = EPOLLIN, .data = {.fd = key}};
    if (::epoll_ctl(epoll_.get(), EPOLL_CTL_ADD, fd, &event) == 0) return {};
    return os_fail("watch a descriptor");
  }

  // Closing is not enough while a child still has a copy.
  void unwatch(int fd) { ::epoll_ctl(epoll_.get(), EPOLL_CTL_DEL, fd, nullptr); }

  void take_request(bool hung_up) {
    // Requests that still wait when the server has gone are dropped: the next decides afresh.
    auto packet = hung_up ? wire::Packet() : wire::receive(wire::kControlFd);
    if (packet && packet->bytes.empty()) {
      unwatch(wire::kControlFd);
      ::close(wire::kControlFd);
      ::close(wire::kWorkLockFd);
      serving_ = false;
      return;
    }
    if (!packet || packet->fds.size() < 2) return;
    packet->fds.resize(3);
    if (auto begun = begin(*packet); !begun) wire::send_reply(packet->fds[0].get(), begun.error());
    // What has been sent is still served. The server takes its next request to a new launcher.
    if (containers_.size() >= kContainersPerLauncher) ::shutdown(wire::kControlFd, SHUT_RD);
  }

  Result<> begin(wire::Packet& packet) {
    const int reply = packet.fds[0].get();
    TRY_ASSIGN(const std::string body, read_all(packet.fds[1].get(), size_t{64} << 20U));
    if (seccomp_.empty()) {
      TRY_ASSIGN(seccomp_, compile_seccomp());
    }
    switch (static_cast<wire::Verb>(packet.bytes[0])) {
      case wire::Verb::kHome:
        return begin_home(body, reply);
      case wire::Verb::kRun:
        return begin_run(body, std::move(packet.fds[2]), reply);
      case wire::Verb::kExec:
        return begin_exec(body, packet.fds[2].get(), reply);
      case wire::Verb::kCheckCriu:
        return begin_criu_check(body, reply);
      case wire::Verb::kDump:
        return begin_dump(body, packet.fds[2].get(), reply);
    }
    return fail(Code::kInternal, "the launcher got an unknown request");
  }

  Result<> prepare_sys_view(const HomeRequest& request) {
    TRY_ASSIGN(const Fd host, open_file("/proc/self/ns/mnt", O_RDONLY));
    Result<Fd> view = make_sys_view(Path(request.folder) / "home", request.cgroups);
    if (!enter_mounts(host.get())) std::abort();  // No later request would find its files.
    TRY_ASSIGN(sys_view_, std::move(view));
    return {};
  }

  Result<> begin_home(std::string_view body, int reply) {
    TRY_ASSIGN(const auto request, wire::decode<HomeRequest>(body));
    if (!sys_view_) TRY(prepare_sys_view(request));
    TRY_ASSIGN(const pid_t pid, fork_into(0, -1));
    if (pid != 0) return {};
    close_all_but({wire::kRouterFd, wire::kWorkLockFd, sys_view_.get(), reply});
    const auto home = build_home(request, wire::kRouterFd, sys_view_.get());
    if (home) wire::send_reply(reply, Outcome{}, home->get());
    if (!home) wire::send_reply(reply, home.error());
    ::_exit(0);
  }

  Result<> begin_exec(std::string_view body, int container, int reply) const {
    TRY_ASSIGN(auto request, wire::decode<ExecRequest>(body));
    Fd cgroup = open_unified(request.cgroups);
    TRY_ASSIGN(const pid_t pid, fork_into(0, cgroup.get()));
    if (pid != 0) return {};
    wire::send_reply(reply, run_in_container(std::move(request), seccomp_, container, reply));
    ::_exit(0);
  }

  static Result<> begin_criu_check(std::string_view body, int reply) {
    TRY_ASSIGN(const auto spec, wire::decode<CriuSpec>(body));
    TRY_ASSIGN(const pid_t pid, fork_into(0, -1));
    if (pid != 0) return {};
    close_all_but({reply});
    const auto facts = criu::check(spec);
    if (facts) wire::send_reply(reply, Outcome{}, facts->get());
    if (!facts) wire::send_reply(reply, facts.error());
    ::_exit(0);
  }

  static Result<> begin_dump(std::string_view body, int container, int reply) {
    TRY_ASSIGN(const auto request, wire::decode<DumpRequest>(body));
    TRY_ASSIGN(const pid_t pid, fork_into(0, -1));
    if (pid != 0) return {};
    close_all_but({wire::kWorkLockFd, container, reply});
    const Result<> dumped = criu::dump(request, container);
    wire::send_reply(reply, dumped ? Result<Outcome>(Outcome{}) : dumped.error());
    ::_exit(0);
  }

  Result<> begin_restore(RunRequest request, Container container, int output, int cgroup,
                         int reply) {
    Restore restore{std::move(request), std::move(container),
                    Fd(::fcntl(reply, F_DUPFD_CLOEXEC, 0)), Fd(::memfd_create("pid", MFD_CLOEXEC)),
                    Fd(::fcntl(wire::kWorkLockFd, F_DUPFD_CLOEXEC, 0))};
    if (!restore.reply || !restore.result || !restore.work_lock) return os_fail("begin a restore");
    TRY_ASSIGN(const pid_t worker, fork_into(0, cgroup));
    if (worker != 0) {
      restores_.emplace(worker, std::move(restore));
      return {};
    }
    const int home = restore.container.home.get();
    close_all_but({wire::kRouterFd, wire::kWorkLockFd, home, output, reply, restore.result.get()});
    const auto pid = criu::restore(restore.request, home, output, wire::kRouterFd);
    if (!pid) wire::send_reply(reply, pid.error().within("restore its memory"));
    ::_exit(pid && ::pwrite(restore.result.get(), &*pid, sizeof *pid, 0) > 0 ? 0 : 1);
  }

  Result<> adopt(Restore& restore) {
    pid_t pid = 0;
    if (::pread(restore.result.get(), &pid, sizeof pid, 0) != sizeof pid) {
      return fail(Code::kInternal, "restore its memory: the worker was killed");
    }
    if (const auto facts = process_facts(pid); !facts || facts->parent != ::getpid()) {
      return fail(Code::kInternal, "it ended as soon as it was restored");
    }
    const Container& container =
        containers_.emplace(pid, std::move(restore.container)).first->second;
    return keep(pid, restore.request, container.home.get(), container.log.pipe());
  }

  void end_restore(Restore restore) {
    const Result<> adopted = adopt(restore);
    if (adopted) return;
    kill_all(folders_of(restore.request.cgroups));
    wire::send_reply(restore.reply.get(), adopted.error());  // Unless the worker has said why.
  }

  Result<> begin_run(std::string_view body, Fd home, int reply) {
    TRY_ASSIGN(auto request, wire::decode<RunRequest>(body));
    for (const Cgroup& cgroup : request.cgroups) TRY(make_cgroup(cgroup));
    std::array<int, 2> pipe{};
    if (::pipe2(pipe.data(), O_CLOEXEC) != 0) return os_fail("create a pipe");
    ContainerLog log(Fd(pipe[0]), Path(request.folder) / (request.name + ".log"));
    const Fd output(pipe[1]);
    ::fcntl(log.pipe(), F_SETFL, O_NONBLOCK);

    const Fd cgroup = open_unified(folders_of(request.cgroups));
    if (!request.memory_image.empty() && request.runtime.name.empty()) {
      Container container{run_record_path(request.folder, request.name), std::move(log),
                          std::move(home)};
      return begin_restore(std::move(request), std::move(container), output.get(), cgroup.get(),
                           reply);
    }
    TRY_ASSIGN(const pid_t pid, fork_container(request, cgroup.get()));
    if (pid == 0) {
      if (!request.runtime.name.empty()) oci::become_shim(request, home.get(), output.get(), reply);
      wire::send_reply(
          reply, become_container(std::move(request), seccomp_, home.get(), output.get(), reply));
      ::_exit(kCannotExecute);
    }

    auto kept = keep(pid, request, home.get(), log.pipe());
    if (!kept) ::kill(pid, SIGKILL);  // No server could find it.
    containers_.emplace(pid, Container{run_record_path(request.folder, request.name),
                                       std::move(log), std::move(home)});
    return kept;
  }

  Result<> keep(pid_t pid, const RunRequest& request, int home, int log) {
    TRY(watch(log, pid));
    TRY_ASSIGN(const ProcessFacts facts, process_facts(pid));
    struct stat pipe{};
    ::fstat(log, &pipe);
    return write_run_record(run_record_path(request.folder, request.name),
                            {.pid = pid,
                             .start_ticks = facts.start_ticks,
                             .boot = boot_id(),
                             .launcher = ::getpid(),
                             .home_fd = home,
                             .router_fd = wire::kRouterFd,
                             .restarts = request.restarts,
                             .image = request.image,
                             .image_id = request.image_id,
                             .runtime = request.runtime.name,
                             .stop_signal = request.stop_signal,
                             .cgroups = folders_of(request.cgroups),
                             .log_inode = pipe.st_ino,
                             .started = wall_time()});
  }

  // The end is recorded before the process is reaped, so one that has gone has left its status.
  void reap() {
    signalfd_siginfo ignored{};
    while (::read(signals_.get(), &ignored, sizeof ignored) > 0) {
    }
    for (;;) {
      siginfo_t ended{};
      if (::waitid(P_ALL, 0, &ended, WEXITED | WNOHANG | WNOWAIT) != 0 || ended.si_pid == 0) return;
      if (auto entry = containers_.extract(ended.si_pid)) {
        Container& container = entry.mapped();
        // A pipe holds 1 MiB at the most.
        for (int reads = 0; reads < 16; ++reads) container.log.copy();
        unwatch(container.log.pipe());
        container.home = {};  // The server's is then the last, and pays for the unmounting.
        (void)append_run_end(container.record, {exit_status(ended), wall_time()});
      }
      if (auto entry = restores_.extract(ended.si_pid)) end_restore(std::move(entry.mapped()));
      ::waitpid(ended.si_pid, nullptr, 0);
    }
  }

  // A container that has filled a file waits a second, so that its flood slows nobody else.
  void copy_log(pid_t pid) {
    ContainerLog& log = containers_.at(pid).log;
    const auto flow = log.copy();
    if (flow == ContainerLog::Flow::kEnded || flow == ContainerLog::Flow::kFilled) {
      unwatch(log.pipe());
    }
    if (flow == ContainerLog::Flow::kFilled) {
      resting_.emplace_back(std::chrono::steady_clock::now() + 1s, pid);
    }
  }

  void wake_logs() {
    while (!resting_.empty() && resting_.front().first <= std::chrono::steady_clock::now()) {
      const auto container = containers_.find(resting_.front().second);
      if (container != containers_.end()) {
        (void)watch(container->second.log.pipe(), container->first);
      }
      resting_.pop_front();
    }
  }

  Fd epoll_;
  Fd signals_;
  Fd sys_view_;
  std::string seccomp_;
  bool serving_ = true;
  std::map<pid_t, Container> containers_;
  std::map<pid_t, Restore> restores_;  // By the worker's pid.
  std::deque<std::pair<std::chrono::steady_clock::time_point, pid_t>> resting_;
};

}  // namespace

}  // namespace sandbar::node

int main() {
  ::close(sandbar::node::wire::kProgramFd);
  for (int fd = sandbar::node::wire::kControlFd; fd < sandbar::node::wire::kProgramFd; ++fd) {
    ::fcntl(fd, F_SETFD, FD_CLOEXEC);
  }
  ::prctl(PR_SET_NAME, "pod-launcher");
  ::umask(0);
  return sandbar::node::Launcher().serve() ? 0 : 1;
}

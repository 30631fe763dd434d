#include "node/oci/shim.h"

#include <poll.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>

#include "net/mux_frame.h"
#include "node/kernel/process.h"
#include "node/launcher/container.h"
#include "node/launcher/wire.h"
#include "node/oci/bundle.h"
#include "node/oci/command.h"
#include "node/oci/config.h"
#include "node/oci/runsc_orders.h"
#include "node/oci/runtimes.h"
#include "node/oci/shim_protocol.h"

namespace sandbar::node::oci {
namespace {

Result<> offer(const Fd& fd, int number) {
  if (::dup3(fd.get(), number, O_CLOEXEC) < 0) return os_fail("keep a descriptor for the server");
  return {};
}

// The process to which a signal for the container goes.
Result<pid_t> pid_in_bundle() {
  TRY_ASSIGN(const std::string text, read_file(bundle::kPid));
  const pid_t pid = parse_number<pid_t>(trim(text)).value_or(0);
  if (pid <= 1) return fail(Code::kInternal, "the runtime gave the pid {}", quote(text));
  return pid;
}

class Shim {
 public:
  Shim(const RunRequest& request, int reply) : request_(request), reply_(reply) {}

  Result<Outcome> run() {
    sigset_t wanted;
    ::sigemptyset(&wanted);
    for (const int signal : {SIGCHLD, SIGTERM}) ::sigaddset(&wanted, signal);
    ::pthread_sigmask(SIG_BLOCK, &wanted, nullptr);
    signals_ = Fd(::signalfd(-1, &wanted, SFD_CLOEXEC | SFD_NONBLOCK));
    if (!signals_) return os_fail("watch for signals");
    const Result<> started = is_gvisor(request_.runtime.name) ? start_runsc() : start_runc();
    if (!started) return Outcome{kCannotExecute, started.error().message};
    return watch();
  }

 private:
  [[nodiscard]] Result<pid_t> launch(std::vector<std::string> words,
                                     const std::vector<int>& fds) const {
    words.insert(words.end(),
                 {"--bundle", bundle::kTop, "--pid-file", bundle::kPid, bundle::kContainer});
    return start_command(runtime_command(request_.runtime, bundle::kLog, words), fds);
  }

  [[nodiscard]] Error complaint(int32_t status) const {
    const std::string errors = logged_errors(bundle::kLog);
    return fail(Code::kInternal, "{} could not start it: {}", request_.runtime.name,
                errors.empty() ? fmt::format("it ended with status {}", status) : errors);
  }

  // runc exits once the container runs, and leaves its first process to us.
  Result<> start_runc() {
    ::close(wire::kWorkLockFd);
    std::vector<std::string> words{"run", "--detach", "--no-new-keyring"};
    TRY_ASSIGN(const Fd nothing, open_file(Path(bundle::kRoot) / "dev/null", O_RDONLY));
    std::vector<int> fds{nothing.get(), STDOUT_FILENO, STDERR_FILENO};
    Fd listener;
    if (request_.agent) {
      TRY_ASSIGN(listener, make_agent_listener());
      fds.push_back(listener.get());
      words.emplace_back("--preserve-fds=1");
    }
    TRY_ASSIGN(const pid_t runc, launch(std::move(words), fds));
    if (const int32_t status = wait_for_command(runc); status != 0) return complaint(status);
    TRY_ASSIGN(awaited_, pid_in_bundle());
    TRY_ASSIGN(const Fd first, open_process(awaited_));
    TRY(offer(first, shim::kFirstProcessFd));
    say_started();
    return {};
  }

  // runsc stays, and exits with the container's status. That runs once its mux answers.
  Result<> start_runsc() {
    std::array<int, 2> ends{};
    if (::socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) {
      return os_fail("create a socket pair");
    }
    const Fd outside(ends[0]);
    const Fd inside(ends[1]);
    std::string hello;
    net::append_mux_frame(hello, net::MuxType::kHello, 0, "shim");
    TRY(write_all(outside.get(), hello));
    TRY(offer(outside, shim::kMuxFd));
    TRY_ASSIGN(auto orders, wire::socket_pair());
    TRY(offer(orders.first, shim::kOrdersFd));
    orders_ = std::move(orders.second);
    ::close(wire::kWorkLockFd);  // Only now may a later server take this process for a container.

    std::vector<std::string> words{"run"};
    if (!request_.memory_image.empty()) words = {"restore", "--image-path", request_.memory_image};
    TRY_ASSIGN(awaited_, launch(std::move(words), {inside.get(), inside.get(), STDERR_FILENO}));
    return {};
  }

  void say_started() {
    wire::send_reply(reply_, Outcome());
    ::close(std::exchange(reply_, -1));
  }

  // Nothing while the container runs.
  std::optional<int32_t> take_signals() {
    signalfd_siginfo caught{};
    while (::read(signals_.get(), &caught, sizeof caught) > 0) {
      if (caught.ssi_signo != SIGTERM) continue;
      if (const auto pid = pid_in_bundle()) ::kill(*pid, request_.stop_signal);
    }
    for (;;) {
      siginfo_t ended{};
      if (::waitid(P_ALL, 0, &ended, WEXITED | WNOHANG) != 0 || ended.si_pid == 0) return {};
      if (ended.si_pid == awaited_) return exit_status(ended);
    }
  }

  Result<Outcome> watch() {
    std::array<pollfd, 3> events{{{signals_.get(), POLLIN},
                                  {orders_.get(), POLLIN},
                                  {reply_ < 0 ? -1 : shim::kMuxFd, POLLIN}}};
    for (;;) {
      if (const auto status = take_signals()) {
        // A command may well end before the mux has answered.
        const bool never_ran =
            reply_ >= 0 && (!logged_errors(bundle::kLog).empty() || !request_.memory_image.empty());
        if (never_ran) return Outcome{kCannotExecute, complaint(*status).message};
        ::_exit(*status);
      }
      if (::poll(events.data(), events.size(), -1) < 0) continue;
      if (events[1].revents != 0) take_order(request_, orders_.get());
      if (events[2].revents != 0) events[2].fd = -1;
      // With a hang-up, runsc is about to exit.
      if (events[2].revents != POLLIN) continue;
      if (!request_.memory_image.empty()) {
        const Result<> renamed = give_identity(request_);
        if (!renamed) return Outcome{kCannotExecute, renamed.error().message};
      }
      say_started();
    }
  }

  const RunRequest& request_;
  int reply_;
  Fd signals_;
  Fd orders_;
  pid_t awaited_ = 0;  // The child whose status is the container's.
};

Result<Outcome> run_shim(const RunRequest& request, int home, int log, int reply) {
  ::setsid();
  ::prctl(PR_SET_NAME, "pod-shim");
  TRY(join_cgroups(folders_of(request.cgroups)));
  TRY(send_output_to(log));
  TRY(enter_bundle(request, home));
  close_all_but({wire::kWorkLockFd, reply});
  ::umask(022);
  return Shim(request, reply).run();
}

}  // namespace

void become_shim(const RunRequest& request, int home, int log, int reply) {
  close_all_but({wire::kWorkLockFd, home, log, reply});
  // To a low number, out of the way of those that are kept for the server.
  const int own_reply = ::fcntl(reply, F_DUPFD_CLOEXEC, 0);
  wire::send_reply(own_reply, run_shim(request, home, log, own_reply));
  ::_exit(kCannotExecute);
}

}  // namespace sandbar::node::oci

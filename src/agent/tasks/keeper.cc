#include "agent/tasks/keeper.h"

#include <poll.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>

#include "agent/family.h"
#include "agent/folder.h"
#include "agent/tasks/output_file.h"
#include "agent/wiring.h"

namespace sandbar::tasks {
namespace {

// The keeper holds both open. A byte in the first says that the ending is written, and its end that
// the keeper has gone. A byte in the second tells it to stop.
constexpr const char* kNewsFifo = "news";
constexpr const char* kStopFifo = "stop";

using Clock = std::chrono::steady_clock;

Time time_of_day() { return std::chrono::floor<Duration>(std::chrono::system_clock::now()); }

Result<Fd> make_fifo(const Path& path) {
  if (::mkfifo(path.c_str(), 0600) != 0) return os_fail("make {}", quote(path.native()));
  return open_file(path, O_RDWR | O_NONBLOCK);
}

struct KeeperFiles {
  Fd news;
  Fd stop;
  Fd ending;
  std::array<OutputFile, 2> outputs;
};

class Keeper {
 public:
  Keeper(KeeperFiles files, std::optional<Duration> timeout)
      : files_(std::move(files)), timeout_(timeout) {}

  void run(agent::Launch launch, const MainContainer* container) {
    if (const Result<> begun = begin(std::move(launch), container); !begun) {
      conclude(Ending::not_started(begun.error(), time_of_day()));
      return;
    }
    if (timeout_) deadline_ = Clock::now() + *timeout_;
    while (reap()) {
      std::array<pollfd, 4> events{{{pipes_[0].get(), POLLIN},
                                    {pipes_[1].get(), POLLIN},
                                    {phase_ == Phase::kRunning ? files_.stop.get() : -1, POLLIN},
                                    {children_.get(), POLLIN}}};
      ::poll(events.data(), events.size(), milliseconds_left());
      for (size_t stream = 0; stream < pipes_.size(); ++stream) {
        if (events[stream].revents != 0) copy(stream);
      }
      const bool due = deadline_ && Clock::now() >= *deadline_;
      if (due && phase_ == Phase::kRunning) timed_out_ = true;
      if (due || events[2].revents != 0) escalate();
    }
  }

 private:
  enum class Phase : uint8_t { kRunning, kStopping };

  Result<> begin(agent::Launch launch, const MainContainer* container) {
    ::setsid();
    ::prctl(PR_SET_NAME, "task-keeper");
    ::prctl(PR_SET_CHILD_SUBREAPER, 1);
    sigset_t child_ended;
    ::sigemptyset(&child_ended);
    ::sigaddset(&child_ended, SIGCHLD);
    children_ = Fd(::signalfd(-1, &child_ended, SFD_CLOEXEC | SFD_NONBLOCK));
    if (!children_) return os_fail("open a signalfd");
    TRY_ASSIGN(agent::Wiring wiring, agent::wire_pipes(launch.account, /*with_input=*/false));
    pipes_ = {std::move(wiring.output), std::move(wiring.errors)};
    for (const Fd& pipe : pipes_) ::fcntl(pipe.get(), F_SETFL, O_NONBLOCK);
    // Whoever reads the executor's own streams must not have to wait for a keeper.
    for (int fd = 0; fd < 3; ++fd) ::dup2(wiring.child[0].get(), fd);
    if (container != nullptr) TRY(enter(*container));
    launch.stdio = {wiring.child[0].get(), wiring.child[1].get(), wiring.child[2].get()};
    TRY_ASSIGN(process_, agent::spawn(launch));
    return {};
  }

  [[nodiscard]] int milliseconds_left() const {
    if (!deadline_) return -1;
    const auto left = std::chrono::ceil<std::chrono::milliseconds>(*deadline_ - Clock::now());
    return static_cast<int>(std::clamp<int64_t>(left.count(), 0, INT32_MAX));
  }

  // False once nothing more is there to read.
  bool copy(size_t stream) {
    std::array<char, size_t{64} << 10U> buffer;
    const ssize_t size = ::read(pipes_[stream].get(), buffer.data(), buffer.size());
    if (size == 0) pipes_[stream] = {};
    if (size > 0) files_.outputs[stream].append({buffer.data(), static_cast<size_t>(size)});
    return size > 0;
  }

  // Orphans fall to the keeper, so killing its children again and again reaches every process.
  void escalate() {
    const int signal = phase_ == Phase::kRunning ? SIGTERM : SIGKILL;
    deadline_ = Clock::now() + (phase_ == Phase::kRunning ? kStopGrace : Duration(10ms));
    phase_ = Phase::kStopping;
    std::set<pid_t> groups = agent::groups_of_children();
    if (process_ != 0) groups.insert(process_);
    for (const pid_t group : groups) ::kill(-group, signal);
  }

  // False once no child is left.
  bool reap() {
    for (signalfd_siginfo ignored{}; ::read(children_.get(), &ignored, sizeof ignored) > 0;) {
    }
    for (;;) {
      int status = 0;
      const pid_t pid = ::waitpid(-1, &status, WNOHANG);
      if (pid <= 0) return pid == 0;
      if (pid != process_) continue;
      process_ = 0;
      // What it has left in the background runs until the task is deleted.
      if (phase_ == Phase::kRunning) deadline_.reset();
      const int code = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
      conclude(timed_out_ && timeout_ ? Ending::timed_out(*timeout_, time_of_day())
                                      : Ending::exited(code, time_of_day()));
    }
  }

  void conclude(Ending ending) {
    for (size_t stream = 0; stream < pipes_.size(); ++stream) {
      // A pipe holds 1 MiB at the most.
      for (int reads = 0; reads < 16 && copy(stream); ++reads) {
      }
      files_.outputs[stream].flush();
      if (ending.message.empty()) ending.message = files_.outputs[stream].trouble();
    }
    (void)write_ending(files_.ending.get(), ending);
    (void)write_all(files_.news.get(), "!");
    ::fdatasync(files_.ending.get());
  }

  KeeperFiles files_;
  std::optional<Duration> timeout_;
  Fd children_;
  std::array<Fd, 2> pipes_;
  pid_t process_ = 0;
  Phase phase_ = Phase::kRunning;
  bool timed_out_ = false;
  std::optional<Clock::time_point> deadline_;
};

// The executor's sockets must close when the executor closes them.
void close_inherited(const KeeperFiles& files, const MainContainer* container) {
  std::array kept{files.news.get(),
                  files.stop.get(),
                  files.ending.get(),
                  files.outputs[0].descriptor(),
                  files.outputs[1].descriptor(),
                  container != nullptr ? container->process.get() : files.news.get()};
  std::ranges::sort(kept);
  for (int fd = 3; fd < kept.back(); ++fd) {
    if (!std::ranges::binary_search(kept, fd)) ::close(fd);
  }
  if (::close_range(kept.back() + 1, ~0U, 0) == 0) return;
  for (const int fd : agent::numbers_in("/proc/self/fd")) {
    if (fd > kept.back()) ::close(fd);
  }
}

// Nothing if no keeper was ever started.
Result<std::optional<net::AsyncFd>> open_news(net::Loop& loop, const Path& folder) {
  auto fifo = open_file(folder / kNewsFifo, O_RDONLY | O_NONBLOCK);
  if (fifo.failed_with(Code::kNotFound)) return std::optional<net::AsyncFd>();
  if (!fifo) return fifo.error();
  TRY_ASSIGN(net::AsyncFd news, net::AsyncFd::adopt(loop, std::move(*fifo)));
  return std::optional(std::move(news));
}

bool keeper_lives(const net::AsyncFd& news) {
  std::array<char, 64> bytes{};
  ssize_t size = 0;
  while ((size = ::read(news.get(), bytes.data(), bytes.size())) > 0) {
  }
  return size < 0 && errno == EAGAIN;
}

}  // namespace

Result<> start_keeper(const Record& task, agent::Launch launch, const MainContainer* container) {
  TRY_ASSIGN(OutputFile output, OutputFile::create(task.folder / kOutputFile));
  TRY_ASSIGN(OutputFile errors, OutputFile::create(task.folder / kErrorsFile));
  KeeperFiles files{.outputs = {std::move(output), std::move(errors)}};
  TRY_ASSIGN(files.ending, open_file(task.folder / kEndingFile, O_WRONLY));
  TRY_ASSIGN(files.stop, make_fifo(task.folder / kStopFifo));
  TRY_ASSIGN(files.news, make_fifo(task.folder / kNewsFifo));
  const pid_t pid = ::fork();
  if (pid < 0) return os_fail("start a process");
  if (pid > 0) return {};
  try {
    close_inherited(files, container);
    Keeper(std::move(files), task.spec.timeout).run(std::move(launch), container);
  } catch (...) {  // It must never return into its copy of the executor.
    ::_exit(1);
  }
  ::_exit(0);
}

Task<Result<std::optional<Ending>>> await_ending(net::Loop& loop, Path folder) {
  CO_TRY_ASSIGN(std::optional<net::AsyncFd> news, open_news(loop, folder));
  while (news && keeper_lives(*news) && !read_ending(folder)) co_await news->readable();
  co_return read_ending(folder);
}

Task<Result<>> dismiss_keeper(net::Loop& loop, Path folder) {
  CO_TRY_ASSIGN(std::optional<net::AsyncFd> news, open_news(loop, folder));
  if (!news) co_return Result<>();
  CO_TRY_ASSIGN(const Fd stop, open_file(folder / kStopFifo, O_RDWR | O_NONBLOCK));
  CO_TRY(write_all(stop.get(), "!"));
  while (keeper_lives(*news)) co_await news->readable();
  co_return Result<>();
}

}  // namespace sandbar::tasks

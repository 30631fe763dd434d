#include "node/launcher/client.h"

#include <poll.h>
#include <sys/file.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/async.h"
#include "base/log.h"
#include "node/kernel/process.h"

namespace sandbar::node {
namespace {

constexpr const char* kLifeLock = "launchers.lock";
constexpr Duration kSetUpLimit = 5min;

template <class T>
bool would_block(const Result<T>& result) {
  return !result && result.error().os_error == EAGAIN;
}

// The first thing said. The socket closes once both the launcher and its child are done with it.
class ReplyReader {
 public:
  // Nothing while there is more to wait for.
  std::optional<Result<wire::Reply>> read(int socket) {
    for (;;) {
      auto packet = wire::receive(socket);
      if (would_block(packet)) return std::nullopt;
      if (!packet) return packet.error();
      if (packet->bytes.empty()) return wire::reply_of(std::move(first_));
      if (first_.bytes.empty()) first_ = std::move(*packet);
      // A worker that has made a home takes a while to exit.
      if (!first_.fds.empty()) return wire::reply_of(std::move(first_));
    }
  }

 private:
  wire::Packet first_;
};

}  // namespace

// For the programs that link this folder and start no launcher, the launcher among them.
[[gnu::weak]] std::string_view launcher_program() { return {}; }

Result<Fd> lock_out_launchers(const Path& node_dir) {
  return lock_file(node_dir / "work.lock", O_RDONLY | O_CREAT, LOCK_EX, 60s);
}

Result<> wait_for_launchers(const Path& node_dir) {
  TRY(lock_file(node_dir / kLifeLock, O_RDONLY | O_CREAT, LOCK_EX, 60s));
  return {};
}

LauncherClient::LauncherClient(net::Loop& loop, Path node_dir, Fd work_lock, Fd router, Fd agent)
    : loop_(loop),
      node_dir_(std::move(node_dir)),
      work_lock_(std::move(work_lock)),
      router_(std::move(router)),
      agent_(std::move(agent)) {}

// To close its socket now would make it drop the requests that it has yet to read.
Task<> LauncherClient::see_out(net::Loop& loop, pid_t pid, Fd control) {
  auto process = open_process(pid);
  auto watched = process ? net::AsyncFd::adopt(loop, std::move(*process)) : process.error();
  int status = 0;
  while (::waitpid(pid, &status, WNOHANG) == 0) {
    Task<> wait = watched ? watched->readable() : sleep_for(loop, 10s);
    co_await wait;
  }
  control = {};
  if (status != 0)
    log::warn("a launcher died: the logs and exit statuses of its containers are lost");
}

Result<> LauncherClient::spawn() {
  if (pid_ != 0) {
    retired_->spawn(see_out(loop_, std::exchange(pid_, 0), std::move(control_)));
  }
  TRY_ASSIGN(const Fd life, lock_file(node_dir_ / kLifeLock, O_RDONLY | O_CREAT, LOCK_SH, 1s));
  TRY_ASSIGN(auto ends, wire::socket_pair());
  TRY_ASSIGN(const Fd program, sealed_file("launcher", launcher_program()));
  const std::vector fds{ends.second.get(), router_.get(), agent_.get(),
                        work_lock_.get(),  life.get(),    program.get()};
  TRY_ASSIGN(pid_, spawn_detached(fmt::format("/proc/self/fd/{}", wire::kProgramFd),
                                  {"sandbar", "launcher", node_dir_}, fds, true));
  control_ = std::move(ends.first);
  return {};
}

Result<Fd> LauncherClient::submit(wire::Verb verb, std::string_view body, int subject) {
  if (!control_) TRY(spawn());
  TRY_ASSIGN(auto ends, wire::socket_pair());
  TRY_ASSIGN(const Fd file, sealed_file("request", body));
  std::vector fds{ends.second.get(), file.get()};
  if (subject >= 0) fds.push_back(subject);
  const auto send = [&] { return wire::send(control_.get(), {static_cast<char>(verb)}, fds); };
  Result<> sent = send();
  // It is full, or has died.
  if (!sent && (sent.error().os_error == EPIPE || sent.error().os_error == ECONNRESET)) {
    TRY(spawn());
    sent = send();
  }
  TRY(sent);
  return std::move(ends.first);
}

Task<Result<wire::Reply>> LauncherClient::ask(wire::Verb verb, std::string body, int subject) {
  auto submitted = submit(verb, body, subject);
  for (int tries = 0; tries < 1000 && would_block(submitted); ++tries) {
    co_await sleep_for(loop_, 10ms);
    submitted = submit(verb, body, subject);
  }
  if (!submitted) co_return submitted.error();
  CO_TRY_ASSIGN(auto socket, net::AsyncFd::adopt(loop_, std::move(*submitted)));
  ReplyReader reader;
  for (;;) {
    co_await socket.readable();
    if (auto reply = reader.read(socket.get())) co_return std::move(*reply);
  }
}

Result<wire::Reply> LauncherClient::ask_and_block(wire::Verb verb, std::string_view body,
                                                  int subject) {
  TRY_ASSIGN(const Fd socket, submit(verb, body, subject));
  ReplyReader reader;
  pollfd readable{.fd = socket.get(), .events = POLLIN};
  while (TEMP_FAILURE_RETRY(::poll(&readable, 1, 60'000)) > 0) {
    if (auto reply = reader.read(socket.get())) return std::move(*reply);
  }
  return timed_out("the launcher", 60s);
}

Task<Result<Fd>> LauncherClient::make_home(HomeRequest request) {
  CO_TRY_ASSIGN(auto reply, co_await with_timeout(
                                loop_, kSetUpLimit, "set up a pod",
                                ask(wire::Verb::kHome, wire::encode(std::move(request)), -1)));
  if (!reply.fd) co_return fail(Code::kUnavailable, "the launcher gave no answer");
  co_return std::move(reply.fd);
}

Task<Result<Outcome>> LauncherClient::run(RunRequest request, int home) {
  CO_TRY_ASSIGN(auto reply, co_await with_timeout(
                                loop_, kSetUpLimit, "start a container",
                                ask(wire::Verb::kRun, wire::encode(std::move(request)), home)));
  co_return std::move(reply.outcome);
}

Task<Result<Outcome>> LauncherClient::exec(ExecRequest request, int container) {
  CO_TRY_ASSIGN(auto reply,
                co_await ask(wire::Verb::kExec, wire::encode(std::move(request)), container));
  if (!reply.answered) co_return fail(Code::kUnavailable, "the launcher gave no answer");
  co_return std::move(reply.outcome);
}

Task<Result<>> LauncherClient::dump(DumpRequest request, int container) {
  CO_TRY_ASSIGN(const auto reply,
                co_await ask(wire::Verb::kDump, wire::encode(std::move(request)), container));
  if (!reply.answered) co_return fail(Code::kUnavailable, "the launcher gave no answer");
  co_return Result<>();
}

}  // namespace sandbar::node

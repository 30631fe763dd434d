#include "node/criu/service.h"

#include <linux/capability.h>
#include <linux/securebits.h>
#include <poll.h>
#include <sched.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <csignal>

#include "base/text.h"
#include "node/kernel/mounts.h"
#include "node/kernel/process.h"
#include "node/launcher/wire.h"

namespace sandbar::node::criu {
namespace {

constexpr const char* kLogName = "criu.log";
constexpr size_t kMostComplaints = 3;
constexpr uint64_t kIgnoreCgroups = 0;
constexpr uint64_t kNoNetworkLock = 3;

// The fields of criu_req, criu_resp and criu_notify.
constexpr unsigned kType = 1;
constexpr unsigned kRequestOptions = 2;
constexpr unsigned kNotifySuccess = 3;
constexpr unsigned kSuccess = 2;
constexpr unsigned kNotice = 5;
constexpr unsigned kNoticeStage = 1;
constexpr unsigned kNoticePid = 2;

bool become_with_capabilities(uid_t user) {
  __user_cap_header_struct header{.version = _LINUX_CAPABILITY_VERSION_3};
  std::array<__user_cap_data_struct, 2> sets{};
  if (::syscall(SYS_capget, &header, sets.data()) != 0) return false;
  for (auto& half : sets) half.inheritable = half.permitted;
  if (::syscall(SYS_capset, &header, sets.data()) != 0 ||
      ::prctl(PR_SET_SECUREBITS, SECBIT_NO_SETUID_FIXUP) != 0 ||
      ::setresuid(user, user, user) != 0 || ::prctl(PR_SET_SECUREBITS, 0) != 0) {
    return false;
  }
  for (uint64_t bit = 0; bit < 64; ++bit) ::prctl(PR_CAP_AMBIENT, PR_CAP_AMBIENT_RAISE, bit, 0, 0);
  return true;
}

Result<Fd> spawn(const Path& program, int socket, const Call& call) {
  std::vector<std::string> command{program, "swrk", std::to_string(socket)};
  std::vector<std::string> environment{
      "PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin",
      fmt::format("XDG_RUNTIME_DIR={}", kScratch)};
  const auto pid = static_cast<pid_t>(::syscall(SYS_clone, CLONE_PARENT | SIGCHLD, 0, 0, 0, 0));
  if (pid < 0) return os_fail("start CRIU");
  if (pid > 0) return open_process(pid);
  for (const int fd : {socket, call.passed_fd}) ::fcntl(fd, F_SETFD, 0);
  if (call.user != 0 && !become_with_capabilities(call.user)) ::_exit(kCannotExecute);
  sigset_t none;
  ::sigemptyset(&none);
  ::pthread_sigmask(SIG_SETMASK, &none, nullptr);
  ::execve(program.c_str(), c_strings(command).data(), c_strings(environment).data());
  ::_exit(kCannotExecute);
}

class Conversation {
 public:
  Conversation(Fd socket, Fd process, Duration limit)
      : socket_(std::move(socket)), process_(std::move(process)), limit_(limit) {}

  Result<Fields> run(const Message& request, const Call& call) {
    TRY(wire::send(socket_.get(), request.bytes()));
    Result<> hooks;
    for (;;) {
      TRY(wait_for(socket_.get()));
      TRY_ASSIGN(const wire::Packet packet, wire::receive(socket_.get()));
      TRY_ASSIGN(Fields answer, read_fields(packet.bytes));
      if (answer.numbers[kType] != static_cast<uint64_t>(Verb::kNotify)) {
        TRY(wait_for(process_.get()));
        TRY(hooks);
        return answer;
      }
      TRY_ASSIGN(Fields notice, read_fields(answer.texts[kNotice]));
      if (hooks && call.notify) {
        hooks =
            call.notify(notice.texts[kNoticeStage], static_cast<pid_t>(notice.numbers[kNoticePid]));
      }
      Message reply;
      reply.number(kType, static_cast<uint64_t>(Verb::kNotify))
          .number(kNotifySuccess, hooks ? 1 : 0);
      TRY(wire::send(socket_.get(), reply.bytes()));
    }
  }

 private:
  Result<> wait_for(int fd) const {
    const auto left = limit_ - (std::chrono::steady_clock::now() - began_);
    pollfd ready{.fd = fd, .events = POLLIN};
    if (left > 0s && TEMP_FAILURE_RETRY(::poll(&ready, 1, static_cast<int>(left / 1ms))) > 0)
      return {};
    send_signal(process_.get(), SIGKILL);
    return fail(Code::kTimeout, "CRIU did not end within {} s", limit_ / 1s);
  }

  Fd socket_;
  Fd process_;
  Duration limit_;
  std::chrono::steady_clock::time_point began_ = std::chrono::steady_clock::now();
};

}  // namespace

Result<> enter_scratch(const CriuSpec& criu) {
  TRY(enter_private_mounts());
  TRY(mount_new("tmpfs", kScratch, MS_NOSUID | MS_NODEV, "mode=755,size=16m"));
  return criu.kernel_facts.empty() ? Result<>() : write_file(kKernelFacts, criu.kernel_facts);
}

Message common_options(int images) {
  Message options;
  options.number(option::kImagesFd, images)
      .number(option::kTcpEstablished, 1)
      .number(option::kFileLocks, 1)
      .number(option::kCgroupMode, kIgnoreCgroups)
      .number(option::kNetworkLock, kNoNetworkLock)
      .number(option::kEmptyNamespaces, CLONE_NEWNET);
  return options;
}

Result<Fields> run(const CriuSpec& criu, Call call) {
  TRY_ASSIGN(const Fd work, open_file(kScratch, O_RDONLY | O_DIRECTORY));
  Message request;
  request.number(kType, static_cast<uint64_t>(call.verb));
  if (!call.options.bytes().empty()) {
    call.options.number(option::kWorkFd, work.get())
        .text(option::kLogFile, kLogName)
        .number(option::kLogLevel, 1)
        .number(option::kUnprivileged, call.user == 0 ? 0 : 1)
        .number(option::kNotify, call.notify ? 1 : 0);
    request.message(kRequestOptions, call.options);
  }
  TRY_ASSIGN(auto ends, wire::socket_pair());
  TRY_ASSIGN(Fd process, spawn(criu.program, ends.second.get(), call));
  ends.second = {};
  TRY_ASSIGN(
      Fields answer,
      Conversation(std::move(ends.first), std::move(process), call.limit).run(request, call));
  if (answer.numbers[kSuccess] != 0) return answer;

  const auto file = open_file(kLogName, O_RDONLY, 0, work.get());
  const auto log = file ? read_all(file->get(), size_t{16} << 20U) : file.error();
  const std::string complaints = complaints_in(log ? *log : "");
  if (complaints.empty()) return fail(Code::kInternal, "{} ended and said nothing", criu.program);
  const bool full = complaints.find("No space left") != std::string::npos;
  return fail(full ? Code::kNoSpace : Code::kUnsupported, "CRIU: {}", complaints);
}

std::string complaints_in(std::string_view log) {
  std::vector<std::string> complaints;
  for (std::string_view line : split(log, '\n')) {
    const size_t start = line.find("Error (");
    const size_t text = line.find("): ", start);
    // It goes on without a higher limit of open files.
    if (text == std::string_view::npos || line.find("RLIMIT_NOFILE") != std::string_view::npos)
      continue;
    complaints.push_back(to_valid_utf8(line.substr(text + 3, 200)));
    if (complaints.size() == kMostComplaints) break;
  }
  return join(complaints, "; ");
}

}  // namespace sandbar::node::criu

#include "agent/injection.h"

#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cstdio>

#include "base/text.h"

namespace sandbar::agent {
namespace {

constexpr std::string_view kDaemonReady = "ready";

Result<> leave_session_and_streams() {
  ::setsid();
  const pid_t pid = ::fork();
  if (pid < 0) return os_fail("start the daemon");
  if (pid > 0) ::_exit(0);
  // The runtime takes a hook to be running until its streams close.
  TRY_ASSIGN(const Fd nothing, open_file("/dev/null", O_RDWR));
  for (int fd = 0; fd < 3; ++fd) {
    if (::dup2(nothing.get(), fd) < 0) return os_fail("replace descriptor {}", fd);
  }
  return {};
}

}  // namespace

Result<> install_in(const Path& folder) {
  TRY_ASSIGN(const std::string program, read_file("/proc/self/exe", size_t{256} << 20U));
  ::umask(022);
  TRY(make_dirs(folder, 0755));
  // A copy from before a restart of the pod may be running, and cannot be written to.
  const Path part = folder / "sandbar-agent.part";
  const Path whole = folder / "sandbar-agent";
  TRY(write_file(part, program, 0755));
  if (::rename(part.c_str(), whole.c_str()) != 0) return os_fail("make {}", quote(whole.native()));
  return {};
}

Result<> start_daemon(const std::function<Result<>(const std::function<void()>& ready)>& serve) {
  std::array<int, 2> ends{};
  if (::pipe2(ends.data(), O_CLOEXEC) != 0) return os_fail("open a pipe");
  Fd reader(ends[0]);
  Fd writer(ends[1]);
  const pid_t pid = ::fork();
  if (pid < 0) return os_fail("start the daemon");
  if (pid == 0) {
    reader = {};
    const auto report = [&writer](std::string_view text) {
      (void)write_all(writer.get(), text);
      writer = {};
    };
    Result<> served = leave_session_and_streams();
    if (served) served = serve([&report] { report(kDaemonReady); });
    if (!served) report(served.error().message);
    ::_exit(1);
  }
  writer = {};
  ::waitpid(pid, nullptr, 0);
  TRY_ASSIGN(const std::string report, read_all(reader.get(), size_t{64} << 10U));
  if (report == kDaemonReady) return {};
  return Error{Code::kInternal, report.empty() ? "the daemon ended as it started" : report};
}

Error become_command(std::vector<std::string> command) {
  std::vector<char*> argv;
  argv.reserve(command.size() + 1);
  for (std::string& word : command) argv.push_back(word.data());
  argv.push_back(nullptr);
  ::execvp(argv[0], argv.data());
  return os_fail("run {}", quote(command[0]));
}

}  // namespace sandbar::agent

#include <malloc.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

#include "agent/api.h"
#include "agent/bounds.h"
#include "agent/guest.h"
#include "agent/injection.h"
#include "agent/tasks/process_runtime.h"
#include "agent/tasks/service.h"
#include "agent/tunnel.h"
#include "agent/volume_service.h"
#include "base/task_protocol.h"

namespace sandbar::agent {
namespace {

constexpr int kUsageStatus = 2;
constexpr int kCannotRunStatus = 127;

Result<Fd> open_listener(const Options& options) {
  if (!options.listen_fd) return net::listen(options.listen);
  const auto address = net::local_address(*options.listen_fd);
  if (!address) return address.error().within(fmt::format("--listen-fd {}", *options.listen_fd));
  // Connections inherit this. Without it, each event after the first waits 40 ms for an ACK.
  const int on = 1;
  ::setsockopt(*options.listen_fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
  return Fd(*options.listen_fd);
}

// Starts the container's own program as it would have run without the agent.
Result<pid_t> start_command(const Options& options, const Settings& settings) {
  Launch launch{
      .argv = options.command, .environment = settings.environment(), .expendable = false};
  TRY_ASSIGN(const Accounts accounts, Accounts::load());
  TRY_ASSIGN(launch.account, options.user.empty() ? accounts.own() : accounts.find(options.user));
  launch.environment.try_emplace("HOME", launch.account.home);
  launch.cwd = options.workdir.empty() ? "." : options.workdir;
  return spawn(launch);
}

// Null unless the pod's controller has asked for tasks.
Result<std::unique_ptr<tasks::Service>> serve_tasks(net::Loop& loop, const Options& options,
                                                    const StringMap& environment) {
  const auto wanted = environment.find(task_protocol::kAgentVariable);
  if (wanted == environment.end() || wanted->second != "true") return {};
  const auto digest = environment.find(task_protocol::kKeyDigestVariable);
  return tasks::Service::start(
      loop,
      {.listen = {"0.0.0.0", task_protocol::kPort},
       // The last two are for a user that is not root, and for a root that is read-only.
       .folders = {task_protocol::kDataFolder, "/tmp/.sandbar-tasks", "/dev/shm/.sandbar-tasks"},
       .key_digest = digest == environment.end() ? "" : digest->second,
       // Or any user of the sandbox could run a task as root.
       .trusts_loopback = false},
      std::make_unique<tasks::ProcessRuntime>(
          loop, tasks::ProcessRuntime::Options{environment, options.user, options.workdir}));
}

int complain(const Error& error, int status) {
  (void)write_all(STDERR_FILENO, fmt::format("sandbar-agent: {}\n", error.message));
  return status;
}

// The kernel frees everything faster than destructors would.
[[noreturn]] void exit_like(int wait_status) {
  ::_exit(WIFEXITED(wait_status) ? WEXITSTATUS(wait_status) : 128 + WTERMSIG(wait_status));
}

void handle_signal(std::optional<pid_t> command, int signal, pid_t sender) {
  if (command) {
    ::kill(*command, signal);
    return;
  }
  // Like any pid 1, it outlives a stray `kill 1` or `pkill` from inside.
  const bool from_inside = ::getpid() == 1 && sender != 0;
  if ((signal == SIGTERM || signal == SIGINT) && !from_inside) exit_like(0);
}

// Returns only if the agent cannot start.
Result<int> serve(const Options& options, const std::function<void()>& ready) {
  TRY_ASSIGN(Fd listener, open_listener(options));
  ::prctl(PR_SET_NAME, "sandbar-agent");  // It may have been run from a descriptor.
  ::umask(022);
  // Fixed, or one large message would teach the allocator to keep that much for good.
  ::mallopt(M_MMAP_THRESHOLD, 256 * kKibibyte);
  ::mallopt(M_TRIM_THRESHOLD, kMebibyte);

  net::Loop loop;
  std::optional<pid_t> command;
  TRY_ASSIGN(const auto reaper, Reaper::start(loop, [&](int signal, pid_t sender) {
               // Nothing would start a daemon again, and it ends with its container.
               if (!options.daemon) handle_signal(command, signal, sender);
             }));
  Settings settings(options, own_environment());
  Api api(loop, *reaper, settings);
  TRY(api.start());
  if (options.daemon) api.state().index_folders();
  TRY_ASSIGN(const auto server,
             net::HttpServer::start(loop, std::move(listener), std::bind_front(&Api::handle, &api),
                                    {.connections = kMaxConnections}));
  TRY_ASSIGN(const auto task_service, serve_tasks(loop, options, settings.environment()));
  TaskGroup stdio;
  if (options.mux_stdio) {
    TRY_ASSIGN(Task<> mux, serve_mux_stdio(loop));
    stdio.spawn(std::move(mux));
  }
  if (!options.command.empty()) {
    const auto started = start_command(options, settings);
    if (!started) return complain(started.error(), kCannotRunStatus);
    command = *started;
    reaper->on_exit(*started, exit_like);
  }
  if (serves_volume(settings)) TRY(enter_volume(settings));
  ready();
  loop.run();
  return 0;
}

// As a postStart hook, which has the container's user and working directory.
int run_as_hook(Options options) {
  std::vector<std::string> hook = std::exchange(options.command, {});
  std::error_code unknown;
  if (options.workdir.empty()) options.workdir = std::filesystem::current_path(unknown);
  const Result<> started = start_daemon([&](const std::function<void()>& ready) -> Result<> {
    TRY(serve(options, ready));
    return {};
  });
  if (!started) return complain(started.error(), 1);
  return hook.empty() ? 0 : complain(become_command(std::move(hook)), kCannotRunStatus);
}

// The first process of a pid namespace that a pod's containers share. The kernel reaps for it.
[[noreturn]] void hold_pid_namespace() {
  ::prctl(PR_SET_NAME, "pause");
  std::ignore = std::signal(SIGCHLD, SIG_IGN);
  for (;;) ::pause();
}

int run(const std::vector<std::string>& words) {
  const auto options = parse_options(words);
  if (!options) {
    return complain(fail(Code::kInvalid, "{}\n{}", options.error().message, trim(kUsage)),
                    kUsageStatus);
  }
  if (options->help) return write_all(STDOUT_FILENO, kUsage) ? 0 : 1;
  if (options->pause) hold_pid_namespace();
  if (options->unless_frozen) {
    return pod_is_frozen() ? 0 : complain(become_command(options->command), kCannotRunStatus);
  }
  if (!options->install.empty()) {
    const Result<> installed = install_in(options->install);
    return installed ? 0 : complain(installed.error(), 1);
  }
  if (const Result<> sealed = seal_descriptors(); !sealed) return complain(sealed.error(), 1);
  if (options->relay) return complain(run_beside_relay(options->command), kCannotRunStatus);
  if (!options->identity.empty()) {
    const Result<> given = announce_identity(options->identity);
    return given ? 0 : complain(given.error(), 1);
  }
  if (options->daemon) return run_as_hook(*options);
  const Result<int> status = serve(*options, [] {});
  return status ? *status : complain(status.error(), 1);
}

}  // namespace
}  // namespace sandbar::agent

int main(int argc, char** argv) { return sandbar::agent::run({argv + 1, argv + argc}); }

#include <sys/stat.h>
#include <unistd.h>

#include <csignal>

#include "agent/reaper.h"
#include "agent/settings.h"
#include "agent/tasks/process_runtime.h"
#include "agent/tasks/service.h"
#include "base/log.h"
#include "executor/container_runtime.h"
#include "executor/options.h"

namespace sandbar::executor {
namespace {

Result<std::unique_ptr<tasks::Runtime>> make_runtime(net::Loop& loop, const Options& options,
                                                     StringMap environment) {
  using Made = std::unique_ptr<tasks::Runtime>;
  if (options.cri_socket.empty()) {
    return Made(std::make_unique<tasks::ProcessRuntime>(
        loop, tasks::ProcessRuntime::Options{
                  .environment = std::move(environment),
                  .main_container = options.sidecar ? options.main_container : ""}));
  }
  if (environment["POD_UID"].empty()) {
    return fail(Code::kInvalid, "--cri-socket needs POD_UID, from the fieldRef metadata.uid");
  }
  return Made(std::make_unique<ContainerRuntime>(
      loop, ContainerRuntime::Options{.own = {std::filesystem::absolute(options.cri_socket),
                                              std::filesystem::absolute(options.data_dir)},
                                      .pod_uid = environment["POD_UID"],
                                      .main_container = options.main_container}));
}

// Returns only if it cannot start.
Result<> serve(const Options& options, StringMap environment) {
  TRY(agent::seal_descriptors());
  ::umask(022);
  if (options.verbosity > 0) log::set_level(log::Level::kDebug);
  if (!options.log_dir.empty()) {
    TRY(make_dirs(options.log_dir, 0755));
    TRY(log::copy_to_file(Path(options.log_dir) / "task-executor.log", options.rotation));
  }
  net::Loop loop;
  // All that matters is on disk already. Tasks run on, unless their container ends with this.
  TRY_ASSIGN(const auto reaper, agent::Reaper::start(loop, [](int signal, pid_t /*sender*/) {
               if (signal == SIGTERM || signal == SIGINT) ::_exit(0);
             }));
  tasks::Service::Options serving{
      .listen = options.listen,
      .folders = {options.data_dir},
      .key_digest = environment[std::string(task_protocol::kKeyDigestVariable)],
      .trusts_loopback = options.cri_socket.empty()};
  TRY_ASSIGN(auto runtime, make_runtime(loop, options, std::move(environment)));
  TRY_ASSIGN(const auto service,
             tasks::Service::start(loop, std::move(serving), std::move(runtime)));
  TRY(service->open());
  log::info("serving on {}, with tasks in {}", options.listen.to_string(), options.data_dir);
  loop.run();
  return {};
}

int run(const std::vector<std::string>& words) {
  StringMap environment = agent::own_environment();
  const auto options = parse_options(words, environment);
  if (options && options->help) return write_all(STDOUT_FILENO, usage()) ? 0 : 1;
  const Result<> served = options ? serve(*options, std::move(environment)) : options.error();
  if (served) return 0;
  (void)write_all(STDERR_FILENO, fmt::format("sandbar-task-executor: {}\n{}",
                                             served.error().message, options ? "" : usage()));
  return options ? 1 : 2;
}

}  // namespace
}  // namespace sandbar::executor

int main(int argc, char** argv) { return sandbar::executor::run({argv + 1, argv + argc}); }

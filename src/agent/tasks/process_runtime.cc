#include "agent/tasks/process_runtime.h"

#include "agent/family.h"
#include "agent/settings.h"
#include "agent/tasks/keeper.h"
#include "base/async.h"
#include "base/task_protocol.h"

namespace sandbar::tasks {
namespace {

// A task may come before the main container has started.
constexpr Duration kMainContainerWait = 30s;

agent::Launch launch_of(const Record& task, const StringMap& environment, agent::Account account,
                        const Path& workdir) {
  const JsonView process = task.spec.process();
  agent::Launch launch{.argv = process["command"].strings(),
                       .environment = variables_of(process),
                       .account = std::move(account),
                       .cwd = (workdir.empty() ? "." : workdir) / process["workingDir"].text(),
                       .mark = task.mark};
  for (const JsonView word : process["args"].items()) launch.argv.push_back(word.string());
  launch.environment.insert(environment.begin(), environment.end());
  launch.environment.try_emplace("PATH", agent::kDefaultSearchPath);
  launch.environment.try_emplace("HOME", launch.account.home);
  return launch;
}

}  // namespace

ProcessRuntime::ProcessRuntime(net::Loop& loop, Options options)
    : loop_(loop), options_(std::move(options)) {
  options_.environment.erase(std::string(task_protocol::kKeyDigestVariable));
}

Result<> ProcessRuntime::check(const Spec& spec) const {
  if (spec.process().present()) return {};
  return fail(Code::kInvalid,
              "container tasks are off: they need sandbar-task-executor with --cri-socket");
}

std::string ProcessRuntime::container_of(const Record& /*task*/) const {
  if (!options_.main_container.empty()) return options_.main_container;
  const auto own = options_.environment.find(task_protocol::kContainerVariable);
  return own == options_.environment.end() ? "" : own->second;
}

Result<> ProcessRuntime::start_here(const Record& task) const {
  TRY_ASSIGN(const agent::Accounts accounts, agent::Accounts::load());
  TRY_ASSIGN(agent::Account account,
             options_.user.empty() ? accounts.own() : accounts.find(options_.user));
  return start_keeper(
      task, launch_of(task, options_.environment, std::move(account), options_.workdir), nullptr);
}

Task<Result<>> ProcessRuntime::start(const Record& task) {
  if (options_.main_container.empty()) co_return start_here(task);
  const Time deadline = loop_.now() + kMainContainerWait;
  auto main = find_main_container(options_.main_container);
  while (main.failed_with(Code::kNotFound) && loop_.now() < deadline) {
    co_await sleep_for(loop_, 50ms);
    main = find_main_container(options_.main_container);
  }
  if (!main) co_return main.error();
  co_return start_keeper(task, launch_of(task, main->environment, main->account, main->workdir),
                         &*main);
}

Task<Ending> ProcessRuntime::follow(const Record& task) {
  auto ending = co_await await_ending(loop_, task.folder);
  while (!ending) {  // Out of descriptors, say. That tells nothing of the task.
    co_await sleep_for(loop_, 1s);
    ending = co_await await_ending(loop_, task.folder);
  }
  if (const std::optional<Ending>& seen = *ending) co_return *seen;
  (void)co_await kill_strays(task);
  co_return Ending::crashed("it ended unseen: its container restarted, or its keeper was killed",
                            loop_.now());
}

Task<Result<>> ProcessRuntime::remove(const Record& task) {
  // A keeper that has been stopped by a signal would never go.
  const Result<> gone = co_await with_timeout(loop_, 2 * kStopGrace, "stop a task",
                                              dismiss_keeper(loop_, task.folder));
  if (!gone && !gone.failed_with(Code::kTimeout)) co_return gone;
  co_return co_await kill_strays(task);
}

// What a keeper that was killed has left.
Task<Result<>> ProcessRuntime::kill_strays(const Record& task) {
  const agent::Family family{.mark = task.mark};
  co_return co_await agent::kill_family(loop_, family);
}

}  // namespace sandbar::tasks

#include "agent/collected_commands.h"

#include <unistd.h>

#include "agent/bounds.h"
#include "agent/family.h"
#include "agent/waits.h"
#include "agent/wiring.h"

namespace sandbar::agent {

struct CollectedCommands::Run {
  explicit Run(Executor& executor) : changed(executor) {}

  Task<> until_exited() {
    while (!exited) co_await changed.wait();
  }
  Task<> until_silent() {
    while (open_pipes > 0) co_await changed.wait();
  }

  Outcome outcome;
  bool exited = false;
  bool wanted = true;
  bool cut = false;
  int open_pipes = 2;
  Signal changed;
};

namespace {

Task<> kill_unasked(Executor& executor, Family family) {
  std::ignore = co_await kill_family(executor, family);
}

}  // namespace

Task<Result<CollectedCommands::Outcome>> CollectedCommands::run(Launch launch, Duration limit) {
  if (tasks_.size() >= 2 * kMaxCollectedCommands) {
    co_return fail(Code::kExhausted, "{} commands are running already", kMaxCollectedCommands);
  }
  CO_TRY_ASSIGN(Wiring wiring, wire_pipes(launch.account, false));
  CO_TRY_ASSIGN(auto output, net::AsyncFd::adopt(loop_, std::move(wiring.output)));
  CO_TRY_ASSIGN(auto errors, net::AsyncFd::adopt(loop_, std::move(wiring.errors)));
  launch.stdio = {wiring.child[0].get(), wiring.child[1].get(), wiring.child[2].get()};
  Family family;
  launch.mark = family.mark = new_mark(loop_);
  CO_TRY_ASSIGN(family.leader, spawn(launch));
  wiring = {};

  const auto run = std::make_shared<Run>(loop_);
  reaper_.on_exit(family.leader, [run](int status) {
    run->outcome.wait_status = status;
    run->exited = true;
    run->changed.notify();
  });
  tasks_.spawn(collect(run, std::move(output), &Outcome::output));
  tasks_.spawn(collect(run, std::move(errors), &Outcome::errors));
  const Subscription abandon([this, run, family] {
    run->wanted = false;
    run->outcome = {};
    if (!run->exited) tasks_.spawn(kill_unasked(loop_, family));
  });

  co_await either(loop_, run->until_exited(), sleep_for(loop_, limit));
  run->outcome.timed_out = !run->exited;
  if (!run->exited) CO_TRY(co_await kill_family(loop_, family));
  co_await either(loop_, run->until_silent(), sleep_for(loop_, kLateOutputTime));
  if (run->cut) {
    run->outcome.errors +=
        fmt::format("\n[output past {} MiB was dropped]\n", kMaxCollectedBytes / kMebibyte);
  }
  co_return std::move(run->outcome);
}

// It reads to the end even when nobody listens, so that a process left behind is not broken.
Task<> CollectedCommands::collect(std::shared_ptr<Run> run, net::AsyncFd pipe,
                                  std::string Outcome::* text) {
  Pacer pacer(loop_);
  std::string buffer(kOutputChunkBytes, '\0');
  for (;;) {
    const ssize_t count = ::read(pipe.get(), buffer.data(), buffer.size());
    if (count < 0 && (errno == EAGAIN || errno == EINTR)) {
      co_await pipe.readable();
      continue;
    }
    if (count <= 0) break;
    std::string& kept = run->outcome.*text;
    const size_t room = run->wanted ? kMaxCollectedBytes - kept.size() : 0;
    kept.append(buffer, 0, std::min<size_t>(count, room));
    run->cut = run->cut || std::cmp_greater(count, room);
    co_await pacer.breathe();
  }
  --run->open_pipes;
  run->changed.notify();
}

}  // namespace sandbar::agent

// How a pod is frozen and thawed. The cgroups are the only record of it.
#include <unistd.h>

#include <algorithm>

#include "node/checkpoints/node_states.h"
#include "node/kernel/freezer.h"
#include "node/pods/pod_runner.h"
#include "node/pods/shortage.h"

namespace sandbar::node {
namespace {

// In the home, while a running pod is frozen for a checkpoint. It holds the checkpoint's id if the
// pod is to stay frozen once that is whole.
constexpr const char* kHoldFile = "hold";
constexpr Duration kFreezeLimit = 10s;
constexpr Duration kCommandWait = 1s;

}  // namespace

Task<Subscription> PodRunner::take_turn() {
  ++visitors_;
  const auto visit = std::make_shared<Subscription>([this] {
    --visitors_;
    pod_.changed.notify();
  });
  while (pod_.busy) co_await pod_.changed.wait();
  pod_.busy = true;
  co_return Subscription([this, visit] { pod_.busy = false; });
}

Task<Result<>> PodRunner::freeze() {
  const bool was_frozen = std::exchange(pod_.frozen, true);
  ++pod_.freezes;
  // A caller that gives up finds the pod as it was.
  bool undo = !was_frozen;
  const Subscription undoing([this, &undo] {
    if (undo) (void)thaw();
  });
  // A child of the launcher must not be frozen while it still holds the launcher's lock.
  const Time began = services_.loop.now();
  while ((pod_.starting && services_.loop.now() - began < kFreezeLimit) ||
         (pod_.commands.use_count() > 1 && services_.loop.now() - began < kCommandWait)) {
    co_await sleep_for(services_.loop, 1ms);
  }
  if (pod_.starting) co_return fail(Code::kUnavailable, "a container of the pod is starting");
  if (process() < 0 || ending()) co_return fail(Code::kUnavailable, "the pod is not running");

  for (const ContainerRunner& runner : runners_) {
    if (runner.process() >= 0) CO_TRY(set_frozen(runner.cgroups(), true));
  }
  const auto is_still = [](const ContainerRunner& runner) {
    return runner.process() < 0 || frost_of(runner.cgroups()) == Frost::kFrozen;
  };
  for (Duration pause = 50us; !std::ranges::all_of(runners_, is_still);
       pause = std::min<Duration>(pause * 2, 10ms)) {
    if (services_.loop.now() - began > kFreezeLimit) {
      co_return fail(Code::kTimeout,
                     "a process of the pod is stuck in the kernel, and after {} s "
                     "it is not frozen",
                     kFreezeLimit / 1s);
    }
    co_await sleep_for(services_.loop, pause);
  }
  undo = false;
  co_return Result<>();
}

Result<> PodRunner::thaw() {
  for (const ContainerRunner& runner : runners_) TRY(set_frozen(runner.cgroups(), false));
  pod_.frozen = false;
  pod_.changed.notify();
  return {};
}

Task<> PodRunner::thaw_surely() {
  (void)co_await despite_shortage(services_.loop, std::bind_front(&PodRunner::thaw, this));
}

Result<> PodRunner::note_hold(std::string_view until_saved) const {
  if (pod_.home.folder.empty()) return fail(Code::kUnavailable, "the pod is not running");
  auto noted = write_file(pod_.home.folder / kHoldFile, until_saved);
  if (!noted) drop_hold();
  return noted;
}

void PodRunner::drop_hold() const { ::unlink((pod_.home.folder / kHoldFile).c_str()); }

void PodRunner::take_up_frost() {
  pod_.frozen = std::ranges::any_of(runners_, [](const ContainerRunner& runner) {
    return runner.process() >= 0 && frost_of(runner.cgroups()) != Frost::kThawed;
  });
  if (pod_.home.folder.empty()) return;
  const auto hold = read_file(pod_.home.folder / kHoldFile);
  if (!hold) return;
  if (!services_.states->store()->has(*hold)) (void)thaw();
  drop_hold();
}

}  // namespace sandbar::node

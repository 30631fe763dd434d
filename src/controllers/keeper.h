#pragma once

#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "controllers/context.h"
#include "controllers/object_waits.h"
#include "plan/pause.h"

namespace sandbar {

// What a dialect knows of a sandbox that is paused, or may be about to be.
struct Sleeper {
  ObjectPtr object;
  PauseRecord record;
  std::string levels;  // For read_levels(). Empty if it is to be awake.
  ObjectPtr pod;       // Its own, or null.
  PodAddress address;
  bool keeps_address = false;  // Then it is never moved to disk.
  // While it is restored: whether the new pod is fit for use, or why it never will be.
  bool usable = false;
  std::string trouble;
};

struct PauseOutcome {
  PauseRecord record;  // To be stored. The next step must follow that write.
  // kRemovePod and kCreatePod are the dialect's to do.
  plan::PauseStep::Act act = plan::PauseStep::Act::kNone;
  std::optional<Time> again;
};

// If a save of `tried` has met with what the memory tool cannot do: those of `levels` that keep
// something without it.
std::vector<Keep> levels_left_after(const Result<>& saved, Keep tried,
                                    std::span<const Keep> levels);

// Carries out the pauses and checkpoints of one dialect, one at a time for each pod.
class Keeper {
 public:
  static constexpr Duration kFreezeTime = 30s;  // To freeze, to thaw.
  static constexpr Duration kSaveTime = 30min;  // To save, to check, to restore.
  static constexpr Duration kRetryTime = 30s;

  // `letter` tells the dialect's checkpoints from others'. `pods` holds those that it may freeze.
  Keeper(const Context& context, char letter, Cache& pods);

  // What the ids of its checkpoints begin with, and those of no other installation.
  [[nodiscard]] const std::string& prefix() const { return prefix_; }
  // Store it before the save, so that the checkpoint is never without a name.
  [[nodiscard]] std::string new_id() const;
  // The first that the pod can have, or else why it cannot have the first.
  [[nodiscard]] Result<Keep> choose(const Object& pod, std::span<const Keep> levels) const;

  Task<PauseOutcome> step(Sleeper sleeper);
  // For an act of the dialect's that has failed for good.
  void note_failure(PauseOutcome& outcome, const Object& object, Error error) const;

  Task<Result<>> save(ObjectPtr pod, PodAddress address, std::string id, Keep kept,
                      bool keep_running);
  Task<Result<>> thaw(PodAddress address);
  // Fails unless that checkpoint is whole.
  Task<Result<>> check(std::string id);

 private:
  plan::Pause survey(Sleeper& sleeper) const;
  Task<Result<>> perform(plan::PauseStep::Act act, const Sleeper& sleeper);
  Task<Result<>> freeze(ObjectPtr pod, PodAddress address);

  Context context_;
  std::string prefix_;
  Locks locks_;
  // By pod uid, with its restarts then. A crash may come between a thaw and the record of it.
  std::map<std::string, int64_t, std::less<>> frozen_;
  Subscription listening_;
};

}  // namespace sandbar

#pragma once

#include <cstdint>

#include "objects/pause.h"

namespace sandbar::plan {

// Putting a sandbox to rest, and waking it.
struct Pause {
  using Stage = PauseStage;
  // kReady: its containers run or, while it is restored, it is fit for use.
  enum class Pod : uint8_t { kAbsent, kLeaving, kStarting, kBroken, kReady };

  Stage stage = Stage::kAwake;  // As it is stored.
  Keep kept = Keep::kNothing;   // While it is awake, what a pause would keep.
  Pod pod = Pod::kReady;
  bool wanted = false;     // It is asked to be paused.
  bool cold = false;       // It is to wake with new processes.
  bool still = false;      // Its present containers are known to be frozen.
  bool overdue = false;    // It has been frozen for long, and can go to disk.
  bool held_back = false;  // The last try failed, and it is too soon for another.
};

struct PauseStep {
  enum class Act : uint8_t { kNone, kFreeze, kThaw, kSave, kCheck, kRemovePod, kCreatePod, kFail };

  Pause::Stage stage = Pause::Stage::kAwake;  // Once the act has succeeded.
  Keep kept = Keep::kNothing;
  Act act = Act::kNone;
  bool operator==(const PauseStep&) const = default;
};

// A step acts only on a stage that is stored, so a crash resumes where it was, and a pod goes only
// from kReleasing, which follows a whole checkpoint.
PauseStep plan_pause(const Pause& pause);
// Where an act that has failed at `stage` leaves it.
PauseStep after_failure(Pause::Stage stage, Keep kept);

}  // namespace sandbar::plan

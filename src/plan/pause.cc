#include "plan/pause.h"

namespace sandbar::plan {
namespace {

bool has_lost_pod(const Pause& pause) {
  return pause.pod != Pause::Pod::kReady && pause.pod != Pause::Pod::kStarting;
}

PauseStep plan_awake(const Pause& pause) {
  using enum PauseStage;
  if (!pause.wanted || pause.held_back) return {kAwake};
  if (pause.kept == Keep::kNothing || pause.pod == Pause::Pod::kAbsent) return {kReleasing};
  if (pause.pod != Pause::Pod::kReady) return {kAwake};
  return {pause.kept == Keep::kFreeze ? kFreezing : kSaving, pause.kept};
}

PauseStep plan_frozen(const Pause& pause) {
  using enum PauseStage;
  using enum PauseStep::Act;
  // The dialect says what a loss means.
  if (has_lost_pod(pause)) return {kAwake};
  const PauseStep stay{pause.stage, pause.kept};
  if (pause.pod == Pause::Pod::kStarting) return stay;
  if (pause.stage == kThawing) return {kAwake, Keep::kNothing, kThaw};
  if (!pause.wanted && pause.cold)
    return pause.held_back ? stay : PauseStep{kMoving, Keep::kFilesystem};
  if (!pause.wanted) return {kAwake, Keep::kNothing, kThaw};
  if (pause.stage == kFreezing || !pause.still) return {kFrozen, Keep::kFreeze, kFreeze};
  return pause.overdue && !pause.held_back ? PauseStep{kMoving, Keep::kMemory} : stay;
}

PauseStep plan_saving(const Pause& pause) {
  using enum PauseStage;
  // Not a thaw at once: after a crash the checkpoint would pass for one of the pod as it is now.
  if (!pause.wanted && !pause.cold && !has_lost_pod(pause)) return {kThawing, pause.kept};
  if (pause.pod == Pause::Pod::kStarting) return {pause.stage, pause.kept};
  // With the pod lost, this finds whether the checkpoint was whole by then.
  return {kReleasing, pause.kept,
          has_lost_pod(pause) ? PauseStep::Act::kCheck : PauseStep::Act::kSave};
}

PauseStep plan_restoring(const Pause& pause) {
  using enum PauseStage;
  using enum PauseStep::Act;
  // Nobody has used the new pod, so the checkpoint is still all that there is to keep.
  if (pause.wanted) return {kReleasing, pause.kept};
  if (pause.pod == Pause::Pod::kReady) return {kAwake};
  if (pause.pod == Pause::Pod::kBroken) return {kRestoring, pause.kept, kFail};
  return {kRestoring, pause.kept, pause.pod == Pause::Pod::kAbsent ? kCreatePod : kNone};
}

}  // namespace

PauseStep plan_pause(const Pause& pause) {
  using enum PauseStage;
  using enum PauseStep::Act;
  switch (pause.stage) {
    case kAwake:
      return plan_awake(pause);
    case kFreezing:
    case kFrozen:
    case kThawing:
      return plan_frozen(pause);
    case kSaving:
    case kMoving:
      return plan_saving(pause);
    case kReleasing:
      if (pause.pod == Pause::Pod::kAbsent) return {kStored, pause.kept};
      return {kReleasing, pause.kept, pause.pod == Pause::Pod::kLeaving ? kNone : kRemovePod};
    case kStored:
      if (pause.wanted || pause.held_back) return {kStored, pause.kept};
      return {kRestoring, pause.kept, pause.kept == Keep::kNothing ? kNone : kCheck};
    default:
      return plan_restoring(pause);
  }
}

PauseStep after_failure(Pause::Stage stage, Keep kept) {
  using enum PauseStage;
  if (stage == kFreezing || stage == kSaving) return {kThawing, kept};
  if (stage == kMoving) return {kFrozen, Keep::kFreeze};
  return {stage == kRestoring ? kReleasing : stage, kept};
}

}  // namespace sandbar::plan

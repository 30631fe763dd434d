#pragma once

#include <cstdint>
#include <optional>

namespace sandbar::plan {

// Replacing a sandbox's pod, between a hook that saves its work and one that restores it.
struct Upgrade {
  enum class Stage : uint8_t {
    kIdle,
    kBackup,
    kBackupFailed,
    kCheckpoint,
    kCheckpointFailed,
    kReplace,
    kReplaceFailed,
    kRestore,
    kRestoreFailed,
    kDone,
  };
  // The last three are of a pod made from the present template.
  enum class Pod : uint8_t { kAbsent, kLeaving, kOld, kStarting, kBroken, kReady };

  Stage stage = Stage::kIdle;  // As it is stored.
  Pod pod = Pod::kOld;
  bool has_backup = false;
  bool has_restore = false;
  bool keeps_files = false;
  bool edited = false;              // Since the stage was stored, which asks for another try.
  std::optional<bool> hook_passed;  // Once this stage's hook, or its checkpoint, has ended.
};

struct UpgradeStep {
  enum class Act : uint8_t { kNone, kRunHook, kRemovePod, kCreatePod };
  Upgrade::Stage stage = Upgrade::Stage::kIdle;
  Act act = Act::kNone;
  bool operator==(const UpgradeStep&) const = default;
};

// A step never acts on a stage that is yet to be stored, so a crash resumes where it was, and the
// old pod outlives any doubt about its backup.
UpgradeStep plan_upgrade(const Upgrade& upgrade);

// Many sandboxes, a few at a time.
struct Fleet {
  int64_t waiting = 0;
  int64_t updating = 0;
  int64_t failed = 0;
  int64_t budget = 1;  // For those updating and those failed together.
  bool paused = false;
};

struct FleetStep {
  int64_t start = 0;
  bool over = false;  // All are through, or failures have used up the budget.
  bool operator==(const FleetStep&) const = default;
};

FleetStep plan_fleet(const Fleet& fleet);

}  // namespace sandbar::plan

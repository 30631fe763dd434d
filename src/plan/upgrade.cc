#include "plan/upgrade.h"

#include <algorithm>

namespace sandbar::plan {
namespace {

UpgradeStep plan_hook(const Upgrade& upgrade, Upgrade::Stage passed, Upgrade::Stage failed) {
  if (!upgrade.hook_passed) return {upgrade.stage, UpgradeStep::Act::kRunHook};
  return {*upgrade.hook_passed ? passed : failed};
}

Upgrade::Stage after_backup(const Upgrade& upgrade) {
  return upgrade.keeps_files ? Upgrade::Stage::kCheckpoint : Upgrade::Stage::kReplace;
}

UpgradeStep plan_checkpoint(const Upgrade& upgrade) {
  using enum Upgrade::Stage;
  if (upgrade.pod >= Upgrade::Pod::kStarting) return {kDone};
  // The sandbox has been in use since, so its backup is stale.
  if (upgrade.stage == kCheckpointFailed) return {upgrade.edited ? kBackup : kCheckpointFailed};
  return plan_hook(upgrade, kReplace, kCheckpointFailed);
}

UpgradeStep plan_backup(const Upgrade& upgrade) {
  using enum Upgrade::Stage;
  // The template was put back before the pod was touched, so there is nothing to restore.
  if (upgrade.pod >= Upgrade::Pod::kStarting) return {kDone};
  if (upgrade.stage == kBackupFailed) return {upgrade.edited ? kBackup : kBackupFailed};
  return upgrade.has_backup ? plan_hook(upgrade, after_backup(upgrade), kBackupFailed)
                            : UpgradeStep{after_backup(upgrade)};
}

UpgradeStep plan_replacement(const Upgrade& upgrade) {
  using enum Upgrade::Stage;
  using enum UpgradeStep::Act;
  const Upgrade::Stage waiting = upgrade.edited ? kReplace : upgrade.stage;
  switch (upgrade.pod) {
    case Upgrade::Pod::kAbsent:
      return {kReplace, kCreatePod};
    case Upgrade::Pod::kOld:
      return {kReplace, kRemovePod};
    case Upgrade::Pod::kBroken:
      return upgrade.edited ? UpgradeStep{kReplace, kRemovePod} : UpgradeStep{kReplaceFailed};
    case Upgrade::Pod::kReady:
      return {upgrade.has_restore ? kRestore : kDone};
    default:
      return {waiting};
  }
}

UpgradeStep plan_restore(const Upgrade& upgrade) {
  using enum Upgrade::Stage;
  // Not kBackup: a backup of this pod would overwrite the one that is yet to be restored.
  if (upgrade.pod < Upgrade::Pod::kStarting) return {kReplace};
  if (upgrade.stage == kRestoreFailed) return {upgrade.edited ? kRestore : kRestoreFailed};
  if (!upgrade.hook_passed && upgrade.pod == Upgrade::Pod::kBroken) return {kReplaceFailed};
  if (!upgrade.hook_passed && upgrade.pod == Upgrade::Pod::kStarting) return {kRestore};
  return upgrade.has_restore ? plan_hook(upgrade, kDone, kRestoreFailed) : UpgradeStep{kDone};
}

}  // namespace

UpgradeStep plan_upgrade(const Upgrade& upgrade) {
  using enum Upgrade::Stage;
  switch (upgrade.stage) {
    case kBackup:
    case kBackupFailed:
      return plan_backup(upgrade);
    case kCheckpoint:
    case kCheckpointFailed:
      return plan_checkpoint(upgrade);
    case kReplace:
    case kReplaceFailed:
      return plan_replacement(upgrade);
    case kRestore:
    case kRestoreFailed:
      return plan_restore(upgrade);
    default:
      return {upgrade.has_backup ? kBackup : after_backup(upgrade)};
  }
}

FleetStep plan_fleet(const Fleet& fleet) {
  if (fleet.updating == 0 && (fleet.waiting == 0 || fleet.failed >= fleet.budget)) {
    return {.over = true};
  }
  const int64_t room = fleet.paused ? 0 : fleet.budget - fleet.updating - fleet.failed;
  return {.start = std::clamp<int64_t>(room, 0, fleet.waiting)};
}

}  // namespace sandbar::plan

#include "plan/upgrade.h"

#include <gtest/gtest.h>

#include <random>

namespace sandbar::plan {
namespace {

// A sandbox whose stage is stored only by a write that may be lost, while hooks and pods fail and
// its template is edited.
struct UpgradeWorld {
  using Stage = Upgrade::Stage;
  using Pod = Upgrade::Pod;

  explicit UpgradeWorld(unsigned seed) : chance(seed) {}
  bool fault() { return faulty && chance() % 3 == 0; }

  void turn() {
    if (state.pod == Pod::kLeaving && !fault()) state.pod = Pod::kAbsent;
    if (state.pod == Pod::kStarting && !fault()) state.pod = fault() ? Pod::kBroken : Pod::kReady;
    if (fault()) state.edited = true;
    if (state.pod >= Pod::kStarting && fault() && fault()) {
      state.pod = Pod::kOld;
      state.edited = true;
    }
    if (fault()) state.hook_passed.reset();  // A crash.

    const UpgradeStep step = plan_upgrade(state);
    if (step.act == UpgradeStep::Act::kRunHook) run_hook();
    if (step.act == UpgradeStep::Act::kCreatePod) state.pod = Pod::kStarting;
    if (step.act == UpgradeStep::Act::kRemovePod) {
      EXPECT_TRUE(backed_up);
      state.pod = Pod::kLeaving;
      original = restored = false;
    }
    if (fault()) return;
    if (step.stage != state.stage) state.hook_passed.reset();
    state.stage = step.stage;
    state.edited = false;
  }

  void run_hook() {
    const bool passed = !fault();
    state.hook_passed = passed;
    if (state.stage == Stage::kBackup) {
      EXPECT_TRUE(original) << "a backup of a later pod would overwrite the work";
      backed_up = passed;
    } else {
      EXPECT_EQ(state.pod, Pod::kReady);
      restored = passed;
    }
  }

  std::mt19937 chance;
  Upgrade state{.has_backup = true, .has_restore = true};
  bool faulty = true;
  bool original = true;
  bool backed_up = false;
  bool restored = false;
};

TEST(UpgradePlan, LosesNothingUnderAnyFaultsAndEndsOnceTheyStop) {
  for (unsigned seed = 0; seed < 2000; ++seed) {
    SCOPED_TRACE(seed);
    UpgradeWorld world(seed);
    for (unsigned turn = 0; turn < seed % 60 + 40 && world.state.stage != Upgrade::Stage::kDone;
         ++turn) {
      world.faulty = turn < seed % 60;
      // The operator tries again.
      if (!world.faulty && turn % 10 == 0) world.state.edited = true;
      world.turn();
    }
    ASSERT_EQ(world.state.stage, Upgrade::Stage::kDone);
    ASSERT_TRUE(world.restored);
  }
}

TEST(UpgradePlan, AFailedHookWaitsForAnEditAndARevertBeforeTheBackupEndsIt) {
  using enum Upgrade::Stage;
  Upgrade failed{.stage = kBackupFailed, .has_backup = true, .has_restore = true};
  EXPECT_EQ(plan_upgrade(failed), UpgradeStep{kBackupFailed});
  failed.edited = true;
  EXPECT_EQ(plan_upgrade(failed), UpgradeStep{kBackup});
  failed.pod = Upgrade::Pod::kReady;
  EXPECT_EQ(plan_upgrade(failed), UpgradeStep{kDone});
}

TEST(FleetPlan, KeepsItsBudgetAndAlwaysEnds) {
  const struct {
    const char* name;
    Fleet fleet;
    FleetStep expected;
  } cases[] = {
      {"fills the budget", {.waiting = 5, .updating = 1, .budget = 3}, {.start = 2}},
      {"counts failures", {.waiting = 5, .updating = 1, .failed = 2, .budget = 3}, {}},
      {"ends when they use it up", {.waiting = 5, .failed = 3, .budget = 3}, {.over = true}},
      {"starts none while paused", {.waiting = 5, .paused = true}, {}},
      {"waits for the last", {.updating = 1}, {}},
      {"ends with none left", {.paused = true}, {.over = true}},
  };
  for (const auto& row : cases) EXPECT_EQ(plan_fleet(row.fleet), row.expected) << row.name;
}

}  // namespace
}  // namespace sandbar::plan

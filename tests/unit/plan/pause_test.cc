#include "plan/pause.h"

#include <gtest/gtest.h>

namespace sandbar::plan {
namespace {

// There are few enough cases to try them all.
std::vector<Pause> every_pause() {
  std::vector<Pause> all;
  for (int stage = 0; stage <= static_cast<int>(PauseStage::kRestoring); ++stage) {
    for (int kept = 0; kept <= static_cast<int>(Keep::kMemory); ++kept) {
      for (int pod = 0; pod <= static_cast<int>(Pause::Pod::kReady); ++pod) {
        for (unsigned bits = 0; bits < 32; ++bits) {
          all.push_back({static_cast<PauseStage>(stage), static_cast<Keep>(kept),
                         static_cast<Pause::Pod>(pod), (bits & 1U) != 0, (bits & 2U) != 0,
                         (bits & 4U) != 0, (bits & 8U) != 0, (bits & 16U) != 0});
        }
      }
    }
  }
  return all;
}

TEST(PausePlan, APodGoesOnlyAfterItsCheckpointIsWhole) {
  using enum PauseStep::Act;
  for (const Pause& pause : every_pause()) {
    const PauseStep next = plan_pause(pause);
    if (next.act == kRemovePod) EXPECT_EQ(pause.stage, PauseStage::kReleasing);
    if (pause.stage >= PauseStage::kReleasing || next.stage != PauseStage::kReleasing) continue;
    const bool nothing_to_keep = pause.kept == Keep::kNothing || pause.pod == Pause::Pod::kAbsent;
    EXPECT_TRUE(nothing_to_keep || next.act == kSave || next.act == kCheck);
    EXPECT_LT(after_failure(pause.stage, pause.kept).stage, PauseStage::kReleasing);
  }
}

TEST(PausePlan, APodThatMayBeFrozenIsThawedOnItsWayToAwake) {
  for (const Pause& pause : every_pause()) {
    if (pause.stage == PauseStage::kAwake) EXPECT_EQ(plan_pause(pause).act, PauseStep::Act::kNone);
    const bool may_be_frozen = pause.stage > PauseStage::kAwake &&
                               pause.stage < PauseStage::kRestoring &&
                               pause.pod == Pause::Pod::kReady;
    if (!may_be_frozen) continue;
    const PauseStep next = plan_pause(pause);
    if (next.stage == PauseStage::kAwake) EXPECT_EQ(next.act, PauseStep::Act::kThaw);
    EXPECT_NE(after_failure(pause.stage, pause.kept).stage, PauseStage::kAwake);
  }
}

}  // namespace
}  // namespace sandbar::plan

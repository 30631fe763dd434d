#include "controllers/agentsandbox_world.h"
#include "support/paper_states.h"

namespace sandbar::agentsandbox {
namespace {

class KeptSuspension : public AgentSandboxWorld {
 protected:
  KeptSuspension() { node.pod_states = &states; }

  ObjectPtr pod() { return get(kinds::pod(), "a"); }
  void turn(std::string_view mode, std::string_view level) {
    patch(sandbox_kind(), "a",
          fmt::format("{{spec: {{operatingMode: {}}}, metadata: {{annotations: {{{}: {}}}}}}}",
                      mode, kPauseLevelAnnotation, level));
    settle();
  }

  PaperStates states{executor, *store};
};

TEST_F(KeptSuspension, KeepsWhatItsLevelSays) {
  create_and_settle(running(sandbox_kind(), "a"));
  const struct {
    const char* level;
    bool cluster;
    const char* reason;
    const char* kept;
  } cases[] = {{"freeze", false, "True PodFrozen", "file+counter"},
               {"memory", false, "True PodTerminated", "file+counter"},
               {"filesystem", true, "True PodTerminated", "file+"},
               {"memory", true, "False CheckpointFailed: memory needs", "file+counter"},
               {"null", false, "True PodTerminated", "+"}};
  for (const auto& row : cases) {
    states.like_a_cluster = row.cluster;
    states.in(pod()) = {"file", "counter"};
    turn("Suspended", row.level);
    EXPECT_TRUE(says(condition(sandbox_kind(), "a", "Suspended"), row.reason)) << row.level;
    turn("Running", row.level);
    EXPECT_TRUE(says(condition(sandbox_kind(), "a"), "True")) << row.level;
    EXPECT_EQ(states.in(pod()).files + "+" + states.in(pod()).memory, row.kept);
    EXPECT_FALSE(states.is_frozen(pod()));
  }
  settle(1min);
  EXPECT_TRUE(states.saved.empty());
}

}  // namespace
}  // namespace sandbar::agentsandbox

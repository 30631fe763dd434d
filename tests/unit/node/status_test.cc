#include "node/spec/status.h"

#include "support/helpers.h"

namespace sandbar::node {
namespace {

ContainerState yet_to_run(Role role) { return {.name = "waiting", .role = role}; }

ContainerState now_running(Role role) {
  return {.name = "running",
          .role = role,
          .id = "r",
          .state = running_state({}),
          .started = true,
          .ready = true};
}

ContainerState ended_with(Role role, int32_t status, bool done = true) {
  return {.name = "ended",
          .role = role,
          .id = "e",
          .state = terminated_state(status, "Any", "", {}, {}),
          .done = done};
}

TEST(PodStatus, Phase) {
  using enum Role;
  const struct {
    std::vector<ContainerState> containers;
    bool stopping;
    const char* phase;
  } cases[] = {
      {{now_running(kInit), yet_to_run(kMain)}, false, "Pending"},
      {{ended_with(kInit, 1, false), yet_to_run(kMain)}, false, "Pending"},
      {{ended_with(kInit, 1), yet_to_run(kMain)}, false, "Failed"},
      {{now_running(kMain), yet_to_run(kMain)}, false, "Pending"},
      {{now_running(kMain), ended_with(kMain, 1)}, false, "Running"},
      {{ended_with(kMain, 1, false)}, false, "Running"},
      {{now_running(kSidecar), ended_with(kMain, 0)}, true, "Running"},
      {{ended_with(kSidecar, 137), ended_with(kMain, 0)}, true, "Succeeded"},
      {{ended_with(kMain, 0), ended_with(kMain, 2)}, false, "Failed"},
      {{yet_to_run(kMain)}, true, "Failed"},
  };
  for (const auto& row : cases) {
    EXPECT_EQ(phase_of(row.containers, row.stopping), row.phase) << &row - cases;
  }
}

TEST(PodStatus, ReadinessWaitsForSidecarsButNotForInitContainers) {
  using enum Role;
  const auto holds = [](const std::vector<ContainerState>& containers, std::string_view type) {
    return condition_holds(pod_status(Object(), containers, "", false, {}), type);
  };
  EXPECT_TRUE(holds({ended_with(kInit, 0), now_running(kMain)}, "Ready"));
  EXPECT_FALSE(holds({ended_with(kSidecar, 0, false), now_running(kMain)}, "Ready"));
  EXPECT_TRUE(holds({ended_with(kSidecar, 0, false), now_running(kMain)}, "Initialized"));
  EXPECT_FALSE(holds({now_running(kInit), yet_to_run(kMain)}, "Initialized"));
}

TEST(PodStatus, AnEndedPodIsUnreadyForTheReasonThatAKubeletGives) {
  for (const auto& [exit_code, reason] : {std::pair(0, "PodCompleted"), {1, "PodFailed"}}) {
    const Json status = pod_status(Object(), {ended_with(Role::kMain, exit_code)}, "", false, {});
    EXPECT_EQ(find_condition(status, "Ready")["reason"].text(), reason);
  }
}

TEST(PodStatus, ALaterServerReadsBackTheSameAndWritesNothing) {
  Object pod(json(R"({"spec": {"initContainers": [{"name": "ended"}],
                               "containers": [{"name": "running"}]}})"));
  std::vector containers{ended_with(Role::kInit, 0), now_running(Role::kMain)};
  containers[1].restarts = 3;
  place(pod.json(), {"status"}) = pod_status(pod, containers, "10.231.1.1", false, Time(1h));
  EXPECT_EQ(pod_status(pod, container_states(pod), "10.231.1.1", false, Time(2h)),
            pod.status().json());
}

TEST(Restarts, FollowThePolicy) {
  EXPECT_TRUE(should_restart("Always", Role::kMain, true));
  EXPECT_FALSE(should_restart("Always", Role::kInit, true));
  EXPECT_TRUE(should_restart("OnFailure", Role::kInit, false));
  EXPECT_FALSE(should_restart("OnFailure", Role::kMain, true));
  EXPECT_FALSE(should_restart("Never", Role::kMain, false));
  EXPECT_TRUE(should_restart("Never", Role::kSidecar, true));
}

TEST(Restarts, BackOffToAMinute) {
  EXPECT_EQ(restart_delay(0), 0s);
  EXPECT_EQ(restart_delay(1), 1s);
  EXPECT_EQ(restart_delay(4), 8s);
  EXPECT_EQ(restart_delay(1000), 60s);
}

}  // namespace
}  // namespace sandbar::node

#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "objects/object.h"

// From what containers have done to what their pod's status says.
namespace sandbar::node {

enum class Role : std::uint8_t { kInit, kSidecar, kMain };

// One of a container's states, as Kubernetes writes them.
Json waiting_state(std::string_view reason, std::string_view message = {});
Json running_state(Time started);
Json terminated_state(int32_t status, std::string_view reason, std::string_view message,
                      Time started, Time finished);

struct ContainerState {
  std::string name;
  Role role = Role::kMain;
  // These are what it runs with, or last ran with. The pod's spec may be ahead of them.
  std::string image;
  JsonObject resources;
  // Why it does not have the resources that this generation of the pod asks for.
  std::string resize_error;
  int64_t resize_generation = 0;
  std::string image_id;
  std::string id;  // Empty until it has run.
  int32_t restarts = 0;
  Json state = waiting_state("ContainerCreating");
  Json last_state = JsonObject();
  bool started = false;
  bool ready = false;
  bool done = false;  // It has ended, and will not run again.

  [[nodiscard]] bool terminated() const { return JsonView(state)["terminated"].present(); }
  [[nodiscard]] bool running() const { return JsonView(state)["running"].present(); }
  [[nodiscard]] bool succeeded() const {
    return JsonView(state)["terminated"]["exitCode"].integer(-1) == 0;
  }
};

// Each of the pod's containers, init containers first, as its status last showed them.
std::vector<ContainerState> container_states(const Object& pod);

bool should_restart(std::string_view restart_policy, Role role, bool succeeded);
// The wait before a restart that follows `quick_ends` short runs in a row.
Duration restart_delay(int quick_ends);

std::string_view phase_of(const std::vector<ContainerState>& containers, bool stopping);
// Conditions that others have set are kept.
Json pod_status(const Object& pod, const std::vector<ContainerState>& containers,
                std::string_view ip, bool stopping, Time now);

}  // namespace sandbar::node

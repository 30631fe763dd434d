#include "node/spec/status.h"

#include <algorithm>

#include "node/kernel/network.h"

namespace sandbar::node {
namespace {

Json named_state(std::string_view kind, JsonObject details) {
  JsonObject state;
  state[kind] = std::move(details);
  return state;
}

bool has_run(const ContainerState& container) { return !container.id.empty(); }

bool is_initialized(const std::vector<ContainerState>& containers) {
  const auto main_has_run = [](const ContainerState& one) {
    return one.role == Role::kMain && has_run(one);
  };
  const auto is_through = [](const ContainerState& one) {
    return one.role == Role::kMain || (one.role == Role::kInit ? one.succeeded() : one.started);
  };
  return std::ranges::any_of(containers, main_has_run) ||
         std::ranges::all_of(containers, is_through);
}

Json container_status(const ContainerState& container, bool initialized) {
  const bool untried =
      JsonView(container.state)["waiting"]["reason"].text() == "ContainerCreating" &&
      !JsonView(container.state)["waiting"]["message"].present();
  JsonObject status{
      {"name", container.name},
      {"image", container.image},
      {"imageID", container.image_id},
      {"restartCount", container.restarts},
      {"started", container.started},
      {"ready", container.role == Role::kInit ? container.succeeded() : container.ready}};
  status["state"] = untried && !initialized ? waiting_state("PodInitializing") : container.state;
  status["lastState"] = container.last_state;
  status["resources"] = container.resources;
  if (has_run(container)) status["containerID"] = container.id;
  return status;
}

ContainerState state_from(JsonView container, Role role, JsonView statuses) {
  ContainerState state{.name = container["name"].string(),
                       .role = role,
                       .image = container["image"].string(),
                       .resources = container["resources"].fields()};
  for (const JsonView status : statuses.items()) {
    if (status["name"].text() != state.name || !status["containerID"].present()) continue;
    state.image = status["image"].text(state.image);
    if (status["resources"].present()) state.resources = status["resources"].fields();
    state.image_id = status["imageID"].text();
    state.id = status["containerID"].text();
    state.restarts = static_cast<int32_t>(status["restartCount"].integer());
    state.state = status["state"].json();
    state.last_state = status["lastState"].json();
    state.started = status["started"].flag();
    state.ready = status["ready"].flag();
  }
  return state;
}

void report_resize(Json& status, const std::vector<ContainerState>& containers, Time now) {
  constexpr std::string_view kType = "PodResizeInProgress";
  const auto stuck = std::ranges::find_if(
      containers, [](const ContainerState& one) { return !one.resize_error.empty(); });
  if (stuck != containers.end()) {
    set_condition(status, {std::string(kType), true, "Error", stuck->resize_error}, now);
  }
  JsonArray& conditions = place_array(status, {"conditions"});
  auto* condition =
      std::ranges::find_if(conditions, [&](JsonView one) { return one["type"].text() == kType; });
  if (stuck != containers.end()) {
    place(*condition, {"observedGeneration"}) = stuck->resize_generation;
  } else if (condition != conditions.end()) {
    conditions.erase(condition);
  }
}

}  // namespace

Json waiting_state(std::string_view reason, std::string_view message) {
  JsonObject waiting{{"reason", reason}};
  if (!message.empty()) waiting["message"] = to_valid_utf8(message);
  return named_state("waiting", std::move(waiting));
}

Json running_state(Time started) {
  return named_state("running", {{"startedAt", format_time(started)}});
}

Json terminated_state(int32_t status, std::string_view reason, std::string_view message,
                      Time started, Time finished) {
  JsonObject terminated{{"exitCode", status},
                        {"reason", reason},
                        {"startedAt", format_time(started)},
                        {"finishedAt", format_time(finished)}};
  if (!message.empty()) terminated["message"] = to_valid_utf8(message);
  return named_state("terminated", std::move(terminated));
}

std::vector<ContainerState> container_states(const Object& pod) {
  std::vector<ContainerState> states;
  for (const JsonView container : pod.spec()["initContainers"].items()) {
    const Role role = container["restartPolicy"].text() == "Always" ? Role::kSidecar : Role::kInit;
    states.push_back(state_from(container, role, pod.status()["initContainerStatuses"]));
  }
  for (const JsonView container : pod.spec()["containers"].items()) {
    states.push_back(state_from(container, Role::kMain, pod.status()["containerStatuses"]));
  }
  return states;
}

bool should_restart(std::string_view restart_policy, Role role, bool succeeded) {
  if (role == Role::kSidecar) return true;
  if (restart_policy == "Never") return false;
  return !succeeded || (role == Role::kMain && restart_policy != "OnFailure");
}

Duration restart_delay(int quick_ends) {
  if (quick_ends == 0) return 0s;
  return std::min<Duration>(60s, 1s * (1U << static_cast<unsigned>(std::min(quick_ends - 1, 6))));
}

std::string_view phase_of(const std::vector<ContainerState>& containers, bool stopping) {
  bool all_ran = true;
  bool all_done = true;
  bool all_succeeded = true;
  for (const ContainerState& container : containers) {
    if (container.role == Role::kInit && container.done && !container.succeeded()) {
      all_succeeded = false;
      stopping = true;
    }
    if (container.role != Role::kMain) continue;
    all_ran = all_ran && has_run(container);
    all_done = all_done && container.done;
    all_succeeded = all_succeeded && container.succeeded();
  }
  if ((all_done || stopping) && std::ranges::none_of(containers, &ContainerState::running)) {
    return all_succeeded ? "Succeeded" : "Failed";
  }
  return all_ran ? "Running" : "Pending";
}

Json pod_status(const Object& pod, const std::vector<ContainerState>& containers,
                std::string_view ip, bool stopping, Time now) {
  Json status = pod.status().fields();
  const std::string_view phase = phase_of(containers, stopping);
  place(status, {"phase"}) = phase;
  if (!pod.status()["startTime"].present()) place(status, {"startTime"}) = format_time(now);
  if (!ip.empty()) {
    place(status, {"hostIP"}) = kRouterIp;
    place(status, {"podIP"}) = ip;
    place(status, {"podIPs"}).emplace_array().emplace_back(JsonObject{{"ip", ip}});
  }

  const bool initialized = is_initialized(containers);
  erase(status, {"initContainerStatuses"});
  erase(status, {"containerStatuses"});
  std::vector<std::string> unready;
  for (const ContainerState& container : containers) {
    const char* list =
        container.role == Role::kMain ? "containerStatuses" : "initContainerStatuses";
    place_array(status, {list}).push_back(container_status(container, initialized));
    if (container.role != Role::kInit && !container.ready) unready.push_back(container.name);
  }

  set_condition(status, {"PodScheduled", true}, now);
  set_condition(status, {"Initialized", initialized, initialized ? "" : "ContainersNotInitialized"},
                now);
  Condition ready{"ContainersReady", unready.empty()};
  if (phase == "Succeeded" || phase == "Failed") {
    ready = {ready.type, false, phase == "Failed" ? "PodFailed" : "PodCompleted"};
  } else if (!ready.status) {
    ready.reason = "ContainersNotReady";
    ready.message = fmt::format("containers with unready status: [{}]", join(unready, " "));
  }
  set_condition(status, ready, now);
  ready.type = "Ready";
  set_condition(status, ready, now);
  report_resize(status, containers, now);
  return status;
}

}  // namespace sandbar::node

#pragma once

#include <string>
#include <vector>

#include "agent/tasks/record.h"

// From a task and the pod that its executor runs in, to the container that runs it. No I/O.
namespace sandbar::executor {

inline constexpr const char* kPodUidLabel = "io.kubernetes.pod.uid";
inline constexpr const char* kTaskIdLabel = "sandbar.dev/task-id";
inline constexpr const char* kContainerLogFile = "container.log";

// The pod as its kubelet described it to the runtime: see SandboxConfig and ContainerConfig in
// cri.proto.
struct PodFacts {
  std::string sandbox_id;
  Json sandbox;
  std::vector<Json> containers;  // One for each name, and none of a task.
};

// As the executor's own container sees them.
struct OwnPaths {
  Path socket;
  Path data;
};

// What can be refused without knowing the pod.
Result<> check_container_task(const tasks::Spec& spec);
JsonView container_in(const tasks::Spec& spec);
std::string container_name_of(const tasks::Record& task);

// A Creation. The task gets the main container's confinement, limits and mounts, and may only
// narrow them. Fails with kForbidden if it asks for more, and for a pod in which a workload could
// reach the socket.
Result<Json> plan_creation(const tasks::Record& task, const PodFacts& pod, const OwnPaths& own,
                           std::string_view main_container);

}  // namespace sandbar::executor

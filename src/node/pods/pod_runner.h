#pragma once

#include <deque>

#include "node/pods/container_runner.h"

namespace sandbar::node {

// Takes one Pod from its first container to its removal. Destruction leaves its processes running.
class PodRunner {
 public:
  // `home` is what an earlier server left of this pod, if anything.
  PodRunner(Services& services, ObjectPtr pod, Home home);

  // Ends when the Pod has gone, and its home is on its way out.
  Task<> run();
  // Null once the Pod has gone.
  void update(const ObjectPtr& pod);

  // Null if the pod has no container of that name.
  ContainerRunner* container(std::string_view name);
  // The one that runs under this OCI runtime, or null.
  ContainerRunner* container_under(std::string_view runtime);
  // A pidfd of any running container, or -1.
  [[nodiscard]] int process() const;
  [[nodiscard]] const PodState& state() const { return pod_; }
  [[nodiscard]] std::string ip() const { return ip_of(pod_.home, pod_.shape); }

 private:
  Task<> run_containers();
  Task<> stop_containers(size_t begun);
  Task<Result<>> furnish();
  void repeat_init_if_lost();
  Task<> report();
  [[nodiscard]] Json status() const;
  Task<> write_status();
  [[nodiscard]] bool worth_reporting() const;
  Task<> remove_object();

  Services& services_;
  Cache& pods_;
  PodState pod_;
  std::deque<ContainerRunner> runners_;
  std::optional<Time> deadline_;
  std::string refusal_;
  bool gone_ = false;
  bool all_tried_ = false;
  TaskGroup tasks_;
};

}  // namespace sandbar::node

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
  // Null if none runs.
  ContainerRunner* first_running();
  // A pidfd of any running container, or -1.
  [[nodiscard]] int process() const;
  [[nodiscard]] const PodState& state() const { return pod_; }
  PodState& state() { return pod_; }
  [[nodiscard]] std::string ip() const { return ip_of(pod_.home, pod_.shape); }
  // Whether it has ended, or has been told to.
  [[nodiscard]] bool ending() const { return deadline_.has_value(); }

  // These are in pod_freezer.cc, and need a turn, during which the pod and its home stay. A turn
  // may not be asked of a pod that is ending.
  Task<Subscription> take_turn();
  Task<Result<>> freeze();
  Result<> thaw();
  // For a thaw that nobody would ask for again.
  Task<> thaw_surely();
  // Until it is dropped, a later server thaws the pod, unless it finds the checkpoint named.
  Result<> note_hold(std::string_view until_saved) const;
  void drop_hold() const;

 private:
  Task<> run_containers();
  Task<> stop_containers(size_t begun);
  Task<Result<>> furnish();
  void repeat_init_if_lost();
  void take_up_frost();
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
  size_t visitors_ = 0;  // Those who have a turn, or wait for one.
  bool gone_ = false;
  bool all_tried_ = false;
  TaskGroup tasks_;
};

}  // namespace sandbar::node

#include "node/pods/pod_runner.h"

#include <algorithm>

#include "base/log.h"
#include "node/checkpoints/node_states.h"
#include "node/pods/origin.h"
#include "node/pods/shared_processes.h"

namespace sandbar::node {
namespace {

bool has_finished(const Object& pod) {
  const std::string_view phase = pod.status()["phase"].text();
  return phase == "Succeeded" || phase == "Failed";
}

}  // namespace

PodRunner::PodRunner(Services& services, ObjectPtr pod, Home home)
    : services_(services),
      pods_(services.caches.of(kinds::pod())),
      pod_{.object = std::move(pod),
           .home = std::move(home),
           .changed = Signal(services.loop),
           .furnish = [this] { return furnish(); }} {
  const JsonView spec = pod_.object->spec();
  if (const auto shape = shape_of(spec)) pod_.shape = *shape;
  // The operator may have withdrawn a permission since the pod was admitted.
  if (const auto allowed = check_pod_spec(spec, services_.policy); !allowed) {
    refusal_ = allowed.error().message;
    deadline_ = services_.loop.now();
  }
  pod_.containers = container_states(*pod_.object);
  for (size_t i = 0; i < pod_.containers.size(); ++i) runners_.emplace_back(services_, pod_, i);
  take_up_frost();
  update(pod_.object);
}

void PodRunner::update(const ObjectPtr& pod) {
  gone_ = !pod;
  if (pod && pod->generation() != pod_.object->generation()) pod_.changed.notify();
  if (pod) pod_.object = pod;
  if (gone_ || pod->deleting()) {
    const Duration grace =
        gone_ ? 0s : grace_of(pod->metadata()["deletionGracePeriodSeconds"], 30s);
    deadline_ = std::min(services_.loop.now() + grace, deadline_.value_or(Time::max()));
    pod_.changed.notify();
  }
}

ContainerRunner* PodRunner::container(std::string_view name) {
  for (ContainerRunner& runner : runners_) {
    if (runner.spec()["name"].text() == name) return &runner;
  }
  return nullptr;
}

ContainerRunner* PodRunner::first_running() {
  const auto found =
      std::ranges::find_if(runners_, [](const auto& one) { return one.process() >= 0; });
  return found == runners_.end() ? nullptr : &*found;
}

int PodRunner::process() const {
  for (const ContainerRunner& runner : runners_) {
    if (runner.process() >= 0) return runner.process();
  }
  return -1;
}

Task<> PodRunner::run() {
  co_await next_turn(services_.loop);  // This may begin inside a write to the cache.
  co_await services_.caches.wait_synced();
  if (!has_finished(*pod_.object)) {
    TaskGroup reporter;
    reporter.spawn(report());
    co_await run_containers();
  }
  deadline_ = deadline_.value_or(services_.loop.now());
  while (visitors_ > 0) co_await pod_.changed.wait();
  release_origin(services_, pod_);
  pod_.home.cgroup_count = pod_.containers.size() + 1;  // The last is for a pause.
  if (!gone_ && !pod_.object->deleting()) {
    services_.homes.vacate(pod_.home);
    if (!has_finished(*pod_.object)) co_await write_status();
    while (!gone_ && !pod_.object->deleting()) co_await pod_.changed.wait();
  }
  // Only a finalizer keeps the object for anyone to read its last status.
  if (!pod_.object->metadata()["finalizers"].items().empty()) co_await write_status();
  co_await remove_object();
  services_.homes.discard(std::move(pod_.home));
  while (!gone_) co_await pod_.changed.wait();
}

Task<> PodRunner::run_containers() {
  repeat_init_if_lost();
  const auto main_has_run = [](const ContainerState& container) {
    return container.role == Role::kMain && container.running();
  };
  // Taken up again, a pod does not wait for a sidecar that happens to be restarting.
  const bool initialized = std::ranges::any_of(pod_.containers, main_has_run);
  size_t begun = 0;
  bool failed = false;
  while (begun < runners_.size() && !deadline_ && !failed) {
    const ContainerState& state = pod_.containers[begun];
    ContainerRunner& runner = runners_[begun++];
    tasks_.spawn(runner.run());
    const auto lets_next_start = [&] {
      if (state.role == Role::kMain) return runner.tried();
      return initialized || (state.role == Role::kInit ? state.done : state.started);
    };
    while (!deadline_ && !lets_next_start()) co_await pod_.changed.wait();
    failed = state.role == Role::kInit && state.done && !state.succeeded();
  }
  all_tried_ = true;
  pod_.changed.notify();

  const auto is_through = [](const ContainerState& container) {
    return container.role != Role::kMain || container.done;
  };
  while (!deadline_ && !failed && !std::ranges::all_of(pod_.containers, is_through)) {
    co_await pod_.changed.wait();
  }
  if (!deadline_) {
    deadline_ =
        services_.loop.now() + grace_of(pod_.object->spec()["terminationGracePeriodSeconds"], 30s);
  }
  co_await stop_containers(begun);
}

// Sidecars go last, in reverse order, unless the deadline comes first.
Task<> PodRunner::stop_containers(size_t begun) {
  for (;;) {
    const Time deadline = deadline_.value_or(Time());
    const Duration left = deadline - services_.loop.now();
    bool later_ones_done = true;
    for (size_t i = runners_.size(); i-- > 0;) {
      const ContainerState& state = pod_.containers[i];
      const bool its_turn = state.role != Role::kSidecar || later_ones_done || left <= 0s;
      // Even one that was not begun may be running, from before a restart of the server.
      if (its_turn || i >= begun) runners_[i].stop(deadline);
      if (i >= begun) tasks_.spawn(runners_[i].run());
      later_ones_done = later_ones_done && state.done;
    }
    begun = runners_.size();
    if (later_ones_done) co_return;
    Subscription timer;
    if (left > 0s) timer = services_.loop.call_after(left, [this] { pod_.changed.notify(); });
    co_await pod_.changed.wait();
  }
}

Task<Result<>> PodRunner::furnish() {
  // Without the home's descriptor nothing can join those that still run in it.
  for (ContainerRunner& runner : runners_) runner.kill("the pod's launcher was killed");
  while (process() >= 0) co_await pod_.changed.wait();
  if (pod_.shares_processes() && !pod_.home.folder.empty())
    CO_TRY(co_await end_pause(services_, pod_));
  Shape shape = pod_.shape;
  shape.linked =
      !awaits_memory(pod_) || !services_.states->tool_for(*pod_.object).makes_namespaces();
  co_return co_await services_.homes.furnish(pod_.home, shape, std::string(pod_.object->uid()));
}

// After a reboot, what init containers left in memory has gone.
void PodRunner::repeat_init_if_lost() {
  const auto is_under_way = [](const ContainerState& container) {
    return container.role == Role::kMain && !container.id.empty();
  };
  if (pod_.home.mounts || process() >= 0 || std::ranges::none_of(pod_.containers, is_under_way) ||
      pod_.object->spec()["restartPolicy"].text() != "Always") {
    return;
  }
  for (ContainerState& container : pod_.containers) {
    if (container.role != Role::kInit || !container.succeeded()) continue;
    container.last_state = std::exchange(container.state, waiting_state("ContainerCreating"));
  }
}

// While containers start without trouble, one write at the end says it all.
bool PodRunner::worth_reporting() const {
  if (pod_.starting || (deadline_ && *deadline_ <= services_.loop.now())) return false;
  return all_tried_ || std::ranges::any_of(pod_.containers, [](const ContainerState& container) {
           return JsonView(container.state)["waiting"]["message"].present() ||
                  (container.running() && !container.ready) ||
                  (container.running() && container.role == Role::kInit);
         });
}

Task<> PodRunner::report() {
  for (;;) {
    co_await pod_.changed.wait();
    co_await next_turn(services_.loop);  // All who woke with us go first.
    // A change during a write wakes nobody here, so write until there is no news.
    for (Json written = pod_.object->status().json(); worth_reporting() && status() != written;) {
      written = status();
      co_await write_status();
    }
  }
}

Json PodRunner::status() const {
  Json status =
      pod_status(*pod_.object, pod_.containers, ip(), deadline_.has_value(), services_.loop.now());
  if (pod_.memory_lost) {
    set_condition(status,
                  {std::string(state::kMemoryLostCondition), true, "Reboot",
                   "the machine restarted: its files are kept, and its processes are lost"},
                  services_.loop.now());
  }
  if (!services_.unenforced.empty()) {
    set_condition(status, {"LimitsEnforced", false, "Rootless", services_.unenforced},
                  services_.loop.now());
  }
  if (!refusal_.empty()) {
    place(status, {"reason"}) = "Refused";
    place(status, {"message"}) = refusal_;
  }
  return status;
}

Task<> PodRunner::write_status() {
  for (Duration delay = 1ms; !gone_; delay = std::min<Duration>(delay * 4, 5s)) {
    const auto written = co_await pods_.set_status(pod_.object, status());
    if (written) co_return;
    if (!written.failed_with(Code::kConflict) && !written.failed_with(Code::kNotFound)) {
      log::warn("pod {}: {}", pod_.object->key().to_string(), written.error().message);
    }
    co_await sleep_for(services_.loop, delay);
  }
}

Task<> PodRunner::remove_object() {
  const DeleteOptions at_once{.grace_seconds = 0};
  while (!gone_) {
    const auto removed = co_await pods_.remove(pod_.object, at_once);
    if (removed) co_return;
    log::warn("pod {}: {}", pod_.object->key().to_string(), removed.error().message);
    co_await sleep_for(services_.loop, 1s);
  }
}

}  // namespace sandbar::node

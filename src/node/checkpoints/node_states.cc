#include "node/checkpoints/node_states.h"

#include <algorithm>

#include "base/log.h"
#include "node/checkpoints/oci_tool.h"
#include "node/pods/origin.h"
#include "node/shortfalls.h"

namespace sandbar::node {
namespace {

// Each holds one of the loop's few threads for as long as it copies.
constexpr size_t kSavesAtOnce = 4;
constexpr Duration kCollectionPause = 1s;

SavedState summary_of(const Checkpoint& checkpoint) {
  SavedState summary{checkpoint.id, checkpoint.level()};
  for (const Part& part : checkpoint.parts()) summary.bytes += part.bytes;
  return summary;
}

Result<Capture::Source> source_of(const PodState& pod) {
  Capture::Source source{.folder = pod.home.folder,
                         .mounts = Fd(::fcntl(pod.home.mounts.get(), F_DUPFD_CLOEXEC, 0)),
                         .id_base = id_base_of(pod.home, pod.shape),
                         .origin = pod.origin};
  if (!source.mounts) return os_fail("reach the pod's disk, which is lost with its launcher");
  for (const ContainerState& container : pod.containers) {
    if (container.role != Role::kInit) source.containers.push_back(container.name);
  }
  for (const JsonView volume : pod.object->spec()["volumes"].items()) {
    source.volumes.push_back(volume["name"].string());
  }
  return source;
}

}  // namespace

NodeStates::NodeStates(Services& services, std::map<std::string, PodRunner>& runners,
                       const Path& data_dir, uint64_t disk_reserve,
                       std::unique_ptr<MemoryTool> criu)
    : services_(services),
      runners_(runners),
      store_(std::make_shared<CheckpointStore>(data_dir)),
      disk_reserve_(disk_reserve),
      criu_(std::move(criu)),
      changed_(services.loop) {
  for (const std::string_view runtime : {oci::kRunc, oci::kGvisor, oci::kGvisorNet}) {
    oci_tools_[runtime] = std::make_unique<OciTool>(services.loop, runtime, disk_reserve);
  }
  tasks_.spawn(collect_when_asked());
}

MemoryTool& NodeStates::tool_for(const Object& pod) const {
  std::string_view runtime = services_.driver.runtimes().name_for(pod.spec());
  // An earlier server may have started it, with another default.
  const auto runner = runners_.find(std::string(pod.uid()));
  if (const auto* running = runner == runners_.end() ? nullptr : runner->second.first_running()) {
    runtime = running->runtime();
  }
  const auto tool = oci_tools_.find(runtime);
  return tool == oci_tools_.end() ? *criu_ : *tool->second;
}

Result<> NodeStates::can_keep(const Object& pod, StateLevel level) const {
  if (!can_freeze(services_.homes.cgroups())) {
    return fail(Code::kUnsupported, "this server has no cgroup that can freeze a sandbox: {}",
                cgroup_remedy());
  }
  if (level != StateLevel::kMemory) return {};
  if (pod.spec()["containers"].items().size() > 1 ||
      std::ranges::any_of(pod.spec()["initContainers"].items(),
                          [](JsonView one) { return one["restartPolicy"].present(); })) {
    return fail(Code::kUnsupported,
                "a memory checkpoint takes a pod with one container and no sidecar: freeze this "
                "one, or keep its filesystem");
  }
  return tool_for(pod).can_keep(pod);
}

Result<PodRunner*> NodeStates::find_running(const std::string& uid) const {
  const auto runner = runners_.find(uid);
  if (runner != runners_.end() && !runner->second.ending()) return &runner->second;
  return fail(Code::kNotFound, "the pod is not running");
}

Task<Result<>> NodeStates::freeze(PodAddress pod) {
  CO_TRY_ASSIGN(PodRunner* const runner, find_running(pod.uid));
  const Subscription turn = co_await runner->take_turn();
  co_return co_await runner->freeze();
}

Task<Result<>> NodeStates::thaw(PodAddress pod) {
  CO_TRY_ASSIGN(PodRunner* const runner, find_running(pod.uid));
  const Subscription turn = co_await runner->take_turn();
  co_return runner->thaw();
}

// It goes on though its caller gives up, since the pod must not be left half way.
Task<Result<SavedState>> NodeStates::save(SaveOrder order) {
  CO_TRY(check_checkpoint_id(order.id));
  if (order.level == StateLevel::kFreeze) co_return fail(Code::kInvalid, "a freeze saves nothing");
  const auto outcome = std::make_shared<Saved>(services_.loop);
  tasks_.spawn(save_once(std::move(order), outcome));
  co_return co_await outcome->take();
}

Task<> NodeStates::save_once(SaveOrder order, std::shared_ptr<Saved> outcome) {
  const std::string id = order.id;
  while (saving_.contains(id) || saving_.size() >= kSavesAtOnce) co_await changed_.wait();
  if (store_->has(id)) {
    outcome->set(co_await describe(id));
    co_return;
  }
  saving_.insert(id);
  const Subscription done([this, &id] {
    saving_.erase(id);
    changed_.notify();
  });
  Result<SavedState> saved = co_await make_checkpoint(std::move(order));
  if (!saved) {
    saved = saved.error().within("make checkpoint " + id);
    co_await collect();
  }
  outcome->set(std::move(saved));
}

Task<Result<SavedState>> NodeStates::make_checkpoint(SaveOrder order) {
  net::Loop& loop = services_.loop;
  CO_TRY_ASSIGN(PodRunner* const runner, find_running(order.address.uid));
  const Subscription turn = co_await runner->take_turn();
  PodState& pod = runner->state();
  CO_TRY(can_keep(*pod.object, order.level));
  const auto capture =
      std::make_shared<Capture>(store_, order.id, random_name(loop, 20), disk_reserve_);
  auto begin = [capture] { return capture->begin(); };
  CO_TRY(co_await offload(loop, std::move(begin)));

  const bool was_frozen = pod.frozen;
  if (!was_frozen) CO_TRY(runner->note_hold(order.keep_running ? "" : order.id));
  Result<> copied = co_await runner->freeze();
  if (copied) copied = co_await copy_pod(pod, order.level, capture);
  if (!was_frozen && order.keep_running) {
    co_await runner->thaw_surely();
  } else {
    (void)co_await runner->freeze();  // A tool may have thawed it.
  }

  auto finish = [capture] { return capture->finish(); };
  Result<Checkpoint> made = Error();
  if (copied) made = co_await offload(loop, std::move(finish));
  if (!copied) made = copied.error();
  if (!was_frozen && !made) co_await runner->thaw_surely();
  runner->drop_hold();
  if (!made) co_return made.error();
  co_return summary_of(*made);
}

Task<Result<>> NodeStates::copy_pod(PodState& pod, StateLevel level,
                                    std::shared_ptr<Capture> capture) {
  CO_TRY_ASSIGN(Capture::Source source, source_of(pod));
  auto copy = [capture, source = std::move(source)] { return capture->copy(source); };
  if (level != StateLevel::kMemory) co_return co_await offload(services_.loop, std::move(copy));

  MemoryTool& tool = tool_for(*pod.object);
  const size_t container = pod.containers.size() - 1;
  CO_TRY_ASSIGN(Path folder, capture->add_memory({.tool = std::string(tool.name()),
                                                  .mounts = mounts_of(*pod.object)}));
  Result<> copied = co_await tool.dump(pod, container, std::move(folder));
  if (copied) copied = co_await offload(services_.loop, std::move(copy));
  co_await tool.resume(pod, container);
  co_return copied;
}

Task<Result<>> NodeStates::restore(PodAddress /*pod*/, std::string /*id*/) { co_return Result<>(); }

Task<Result<SavedState>> NodeStates::describe(std::string id) {
  auto open = [store = store_, id = std::move(id)] { return store->open(id); };
  CO_TRY_ASSIGN(const CheckpointPtr checkpoint, co_await offload(services_.loop, std::move(open)));
  co_return summary_of(*checkpoint);
}

Task<Result<std::vector<std::string>>> NodeStates::list() {
  auto work = [store = store_] { return store->list(); };
  co_return co_await offload(services_.loop, std::move(work));
}

Task<Result<>> NodeStates::remove(std::string id) {
  while (saving_.contains(id)) co_await changed_.wait();
  // A pod that names it may still be in the queue to start.
  const auto is_waiting = [&id](const auto& entry) {
    const PodState& pod = entry.second.state();
    return !pod.origin_sought && !entry.second.ending() &&
           pod.object->annotation(state::kRestoreAnnotation) == id;
  };
  for (int tries = 0; tries < 500 && std::ranges::any_of(runners_, is_waiting); ++tries) {
    co_await sleep_for(services_.loop, 20ms);
  }
  auto work = [store = store_, id] { return store->remove(id); };
  CO_TRY(co_await offload(services_.loop, std::move(work)));
  collect_soon();
  co_return Result<>();
}

void NodeStates::collect_soon() {
  garbage_ = true;
  changed_.notify();
}

Task<> NodeStates::collect() {
  auto work = [store = store_] { return store->collect(); };
  const Result<> collected = co_await offload(services_.loop, std::move(work));
  if (!collected) log::warn("clear checkpoints away: {}", collected.error().message);
  if (collected.failed_with(Code::kExhausted)) collect_soon();
}

// Each collection reads every record, so a burst of removals shares one.
Task<> NodeStates::collect_when_asked() {
  for (;;) {
    while (!garbage_) co_await changed_.wait();
    garbage_ = false;
    co_await collect();
    co_await sleep_for(services_.loop, kCollectionPause);
  }
}

}  // namespace sandbar::node

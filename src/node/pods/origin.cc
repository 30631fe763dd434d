#include "node/pods/origin.h"

#include <unistd.h>

#include <algorithm>

#include "node/checkpoints/node_states.h"
#include "node/checkpoints/pins.h"

namespace sandbar::node {
namespace {

constexpr const char* kKeepExtension = ".keep";

Path container_file(const PodState& pod, size_t container, const char* extension) {
  return pod.home.folder / (pod.containers[container].name + extension);
}

bool is_in_home(const PodState& pod, const Path& file) {
  return !pod.home.folder.empty() && ::access(file.c_str(), F_OK) == 0;
}

bool has_been_started(const ContainerState& container) { return !container.id.empty(); }

// Whole or not at all, but not synced: a start does not wait for the disk.
Result<> write_record(const Path& path, const Checkpoint& record) {
  const Path draft = path.native() + ".new";
  TRY(write_file(draft, encode_checkpoint(record)));
  return ::rename(draft.c_str(), path.c_str()) == 0 ? Result<>()
                                                    : os_fail("write {}", path.native());
}

// The part of a checkpoint that this pod takes.
Result<Checkpoint> fit_to(Checkpoint saved, const Object& pod, const MemoryTool& tool) {
  const JsonArray& containers = pod.spec()["containers"].items();
  if (saved.roots.size() == 1 && containers.size() == 1) {
    auto only = saved.roots.extract(saved.roots.begin());
    only.key() = JsonView(containers[0])["name"].text();
    saved.roots.insert(std::move(only));
  }
  const auto is_saved = [&](JsonView one) { return saved.roots.contains(one["name"].string()); };
  if (std::ranges::none_of(containers, is_saved)) {
    return fail(Code::kInvalid, "it holds none of this pod's containers");
  }
  const std::string_view level = pod.annotation(state::kRestoreLevelAnnotation);
  if (!level.empty() && level != "filesystem") {
    return fail(Code::kInvalid, "{} may only be \"filesystem\"", state::kRestoreLevelAnnotation);
  }
  if (!level.empty()) saved.memory.reset();
  if (!saved.memory) return saved;

  const auto refuse = [](std::string_view why) {
    return fail(Code::kUnsupported, "{}; for its files alone, annotate the pod with {}: filesystem",
                why, state::kRestoreLevelAnnotation);
  };
  const std::string& image = saved.roots.begin()->second.image_name;
  if (saved.memory->tool != tool.name()) return refuse("its memory is of another runtime");
  if (JsonView(containers[0])["image"].text() != image) {
    return refuse("its memory needs the image " + quote(image));
  }
  if (saved.memory->mounts != mounts_of(pod)) {
    return refuse("its memory needs the volumeMounts that its source had");
  }
  return saved;
}

}  // namespace

std::string mounts_of(const Object& pod) {
  std::vector<std::string> mounts;
  for (const JsonView mount : pod.spec()["containers"].at(0)["volumeMounts"].items()) {
    mounts.push_back(fmt::format("{}={}", mount["name"].text(), mount["mountPath"].text()));
  }
  std::ranges::sort(mounts);
  return join(mounts, "\n");
}

Task<Result<>> open_origin(Services& services, PodState& pod) {
  const Subscription sought([&pod] { pod.origin_sought = true; });
  if (pod.origin) co_return Result<>();
  const std::shared_ptr<CheckpointStore> store = services.states->store();
  if (const Path own = pod.home.folder / kOriginFile; is_in_home(pod, own)) {
    auto open = [store, own] { return store->open_record(own); };
    auto opened = co_await offload(services.loop, std::move(open));
    if (!opened) co_return opened.error().within("the checkpoint that the pod was started from");
    pod.origin = std::move(*opened);
    co_return Result<>();
  }
  const std::string id(pod.object->annotation(state::kRestoreAnnotation));
  if (id.empty() || has_been_started(pod.containers.back())) co_return Result<>();
  auto open = [store, id] { return store->open(id); };
  CO_TRY_ASSIGN(const CheckpointPtr whole, co_await offload(services.loop, std::move(open)));
  auto fitted = fit_to(*whole, *pod.object, services.states->tool_for(*pod.object));
  if (fitted && fitted->memory) {
    const Result<> able = services.states->can_keep(*pod.object, StateLevel::kMemory);
    if (!able) fitted = able.error();
  }
  if (!fitted) co_return fitted.error().within("checkpoint " + quote(id));
  // It shares the hold on the parts.
  const auto both =
      std::make_shared<std::pair<Checkpoint, CheckpointPtr>>(std::move(*fitted), whole);
  pod.origin = CheckpointPtr(both, &both->first);
  co_return Result<>();
}

bool awaits_memory(const PodState& pod) {
  return pod.origin && pod.origin->memory && !has_been_started(pod.containers.back());
}

void release_origin(Services& services, PodState& pod) {
  pod.origin.reset();
  if (pod.home.folder.empty() || ::unlink((pod.home.folder / kOriginFile).c_str()) != 0) return;
  for (size_t i = 0; i < pod.containers.size(); ++i) {
    ::unlink(container_file(pod, i, kRootExtension).c_str());
  }
  services.states->collect_soon();
}

void keep_root(const PodState& pod, size_t container) {
  (void)write_file(container_file(pod, container, kKeepExtension), "");
}

bool keeps_root(const PodState& pod, size_t container) {
  return has_been_started(pod.containers[container]) &&
         is_in_home(pod, container_file(pod, container, kKeepExtension));
}

SavedRoot root_for(const Services& services, const PodState& pod, size_t container) {
  const std::string& name = pod.containers[container].name;
  const std::string image = containers_of(pod.object->spec())[container]["image"].string();
  SavedRoot root;
  if (pod.origin && pod.origin->roots.contains(name)) root = pod.origin->roots.at(name);
  if (keeps_root(pod, container)) {
    // Where a power cut has taken the record, the image's name must do.
    auto last = services.states->store()->read(container_file(pod, container, kRootExtension));
    if (last) root = std::move(last->roots[name]);
  }
  if (root.image_name != image) root = {image, Image(), std::move(root.layers)};
  return root;
}

Result<> add_saved_state(const Services& services, const PodState& pod, size_t container,
                         const SavedRoot& root, RunRequest& request) {
  const CheckpointStore& store = *services.states->store();
  if (pod.origin && !is_in_home(pod, pod.home.folder / kOriginFile)) {
    TRY(write_record(pod.home.folder / kOriginFile, *pod.origin));
  }
  const Path record = container_file(pod, container, kRootExtension);
  request.keep_root =
      keeps_root(pod, container) && pod.containers[container].image == root.image_name;
  if (!request.keep_root || !store.read(record)) {
    ::unlink(record.c_str());  // ext4 flushes a file that takes the place of another.
    TRY(write_record(record, {.roots = {{request.name, root}}}));
  }
  for (const Part& layer : root.layers) request.layers.push_back(store.path_of(layer));
  request.top_is_saved = !root.layers.empty();
  if (!pod.origin) return {};

  for (MountSpec& mount : request.mounts) {
    const bool scratch =
        mount.kind == MountSpec::Kind::kDisk || mount.kind == MountSpec::Kind::kMemory;
    if (scratch && pod.origin->volumes.contains(mount.source)) {
      mount.seed = store.path_of(pod.origin->volumes.at(mount.source));
    }
  }
  if (const auto& memory = pod.origin->memory; memory && awaits_memory(pod)) {
    request.memory_image = store.path_of(memory->processes);
    request.shm_seed = store.path_of(memory->shared);
    services.states->tool_for(*pod.object).prepare_restore(pod, request);
  }
  return {};
}

// Once every container has taken what is its own, the pod rests on the layers alone.
void note_started(Services& services, PodState& pod, size_t container) {
  if (pod.containers[container].restarts > 0) {
    ::unlink(container_file(pod, container, kKeepExtension).c_str());
  }
  if (!pod.origin || !std::ranges::all_of(pod.containers, has_been_started)) return;
  auto layers = std::make_shared<const Checkpoint>(Checkpoint{pod.origin->id, pod.origin->roots});
  const bool more = pod.origin->memory || !pod.origin->volumes.empty();
  if (more && !write_record(pod.home.folder / kOriginFile, *layers)) return;
  pod.origin = std::move(layers);
  if (!services.states->store()->has(pod.origin->id)) services.states->collect_soon();
}

}  // namespace sandbar::node

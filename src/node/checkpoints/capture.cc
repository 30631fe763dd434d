#include "node/checkpoints/capture.h"

#include <sched.h>
#include <sys/statvfs.h>

#include <future>

#include "node/checkpoints/flatten.h"
#include "node/checkpoints/pins.h"
#include "node/kernel/tree.h"
#include "node/launcher/home.h"

namespace sandbar::node {
namespace {

constexpr uint64_t kGrantBytes = uint64_t{1} << 20U;

Result<Fd> open_top_of(const Fd& mounts) {
  const auto enter = [&]() -> Result<Fd> {
    if (::unshare(CLONE_FS) != 0 || ::setns(mounts.get(), CLONE_NEWNS) != 0) {
      return os_fail("enter the pod's mounts");
    }
    return open_file("/", O_PATH);
  };
  return std::async(std::launch::async, enter).get();
}

}  // namespace

Result<> check_room(const Path& folder, uint64_t bytes, uint64_t reserve) {
  struct statvfs disk{};
  if (::statvfs(folder.c_str(), &disk) != 0) return os_fail("measure the disk");
  const uint64_t free = uint64_t{disk.f_bavail} * disk.f_frsize;
  if (free >= reserve + bytes) return {};
  return fail(Code::kNoSpace,
              "the disk of the data folder is full: {} MiB are free, and --disk-reserve is {} MiB",
              free >> 20U, reserve >> 20U);
}

Capture::Capture(std::shared_ptr<CheckpointStore> store, std::string id, std::string name,
                 uint64_t reserve)
    : store_(std::move(store)),
      name_(std::move(name)),
      reserve_(reserve),
      checkpoint_{.id = std::move(id)} {}

Result<> Capture::begin() {
  TRY_ASSIGN(draft_, store_->begin(name_));
  return check_room(*draft_, kGrantBytes, reserve_);
}

Result<Part> Capture::add_part() {
  Part part{fmt::format("{}-{}", name_, parts_++)};
  TRY(make_dirs(*draft_ / part.name));
  return part;
}

Result<Path> Capture::add_memory(SavedMemory memory) {
  TRY_ASSIGN(memory.processes, add_part());
  return *draft_ / checkpoint_.memory.emplace(std::move(memory)).processes.name;
}

Result<std::optional<Part>> Capture::copy_part(int home, const Path& inside, uint32_t id_base) {
  const auto from = open_file(inside.relative_path(), kFolderFlags, 0, home);
  if (from.failed_with(Code::kNotFound)) return std::optional<Part>();
  TRY(from);
  TRY_ASSIGN(Part part, add_part());
  TRY_ASSIGN(const Fd to, open_file(*draft_ / part.name, kFolderFlags));
  // Pods' own disks grow into the reserve, and would fail without it.
  const Allowance allow = [this](uint64_t bytes) -> Result<> {
    if (bytes > granted_) {
      granted_ = std::max(bytes, kGrantBytes);
      TRY(check_room(*draft_, granted_, reserve_));
    }
    granted_ -= bytes;
    return {};
  };
  TRY(copy_tree(from->get(), to.get(), {.from = id_base}, allow));
  return std::optional(std::move(part));
}

Result<> Capture::copy_root(const Source& source, int home, const std::string& container) {
  TRY_ASSIGN(auto written, copy_part(home, home::root_folder(container) / "upper", source.id_base));
  if (!written) {
    if (source.origin && source.origin->roots.contains(container)) {
      checkpoint_.roots[container] = source.origin->roots.at(container);
    }
    return {};
  }
  auto under = store_->read(source.folder / (container + kRootExtension));
  if (under.failed_with(Code::kNotFound)) {
    return fail(Code::kUnsupported, "it was started by a release without checkpoints");
  }
  TRY(under);
  SavedRoot& root = checkpoint_.roots[container] = std::move(under->roots[container]);
  root.layers.push_back(std::move(*written));
  return {};
}

Result<> Capture::copy_volume(const Source& source, int home, const std::string& volume) {
  for (const char* top : {home::kDiskVolumes, home::kMemoryVolumes}) {
    TRY_ASSIGN(auto part, copy_part(home, Path(top) / volume, source.id_base));
    if (part) checkpoint_.volumes[volume] = std::move(*part);
  }
  if (source.origin && source.origin->volumes.contains(volume)) {
    checkpoint_.volumes.try_emplace(volume, source.origin->volumes.at(volume));
  }
  return {};
}

Result<> Capture::copy(const Source& source) {
  TRY_ASSIGN(const Fd home, open_top_of(source.mounts));
  for (const std::string& container : source.containers) {
    const Result<> copied = copy_root(source, home.get(), container);
    if (!copied) return copied.error().within("container " + container);
  }
  for (const std::string& volume : source.volumes) {
    const Result<> copied = copy_volume(source, home.get(), volume);
    if (!copied) return copied.error().within("volume " + volume);
  }
  if (!checkpoint_.memory) return {};
  TRY_ASSIGN(const auto shared, copy_part(home.get(), home::kShm, source.id_base));
  if (!shared) return fail(Code::kInternal, "the pod has no /dev/shm");
  checkpoint_.memory->shared = *shared;
  return {};
}

Result<> Capture::flatten(SavedRoot& root) {
  std::vector<Path> layers;
  layers.reserve(root.layers.size());
  for (const Part& layer : root.layers) {
    const bool is_new = layer.sum.empty();
    // A new sum must not vouch for old damage.
    if (!is_new) TRY(store_->check(layer));
    layers.push_back(is_new ? *draft_ / layer.name : store_->path_of(layer));
  }
  TRY_ASSIGN(Part flat, add_part());
  TRY(flatten_layers(root.image.layers, layers, *draft_ / flat.name));
  if (root.layers.back().sum.empty()) TRY(remove_tree(layers.back()));
  root.layers = {std::move(flat)};
  return {};
}

Result<> Capture::seal(Part& part) {
  if (!part.sum.empty()) return {};  // It is an earlier checkpoint's.
  TRY_ASSIGN(part, store_->seal(*draft_ / part.name));
  return {};
}

Result<Checkpoint> Capture::finish() {
  for (auto& [container, root] : checkpoint_.roots) {
    if (root.layers.size() > kMostSavedLayers) TRY(flatten(root));
    for (Part& layer : root.layers) TRY(seal(layer));
  }
  for (auto& [volume, part] : checkpoint_.volumes) TRY(seal(part));
  if (checkpoint_.memory) {
    TRY(seal(checkpoint_.memory->processes));
    TRY(seal(checkpoint_.memory->shared));
  }
  TRY(store_->publish(checkpoint_, draft_));
  return checkpoint_;
}

}  // namespace sandbar::node

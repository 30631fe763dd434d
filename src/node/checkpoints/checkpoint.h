#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/file.h"
#include "node/images/image_store.h"
#include "objects/state.h"

// What a checkpoint is made of, and its form on disk. See docs/checkpoints.md.
namespace sandbar::node {

inline constexpr int64_t kCheckpointFormat = 1;
// With more of its own over the image, a root's layers are flattened into one.
inline constexpr size_t kMostSavedLayers = 8;

// A tree that never changes, and that checkpoints and pods may share. Its owners are not shifted.
struct Part {
  std::string name;
  std::string sum;
  uint64_t bytes = 0;
};

// All that is under a container's writable layer.
struct SavedRoot {
  std::string image_name;  // As the pod had it.
  Image image;
  std::vector<Part> layers;  // Over the image, lowest first.
};

struct SavedMemory {
  std::string tool;
  std::string mounts;  // Its container's volumeMounts, which a restored one must have too.
  Part processes;
  Part shared;  // /dev/shm
};

struct Checkpoint {
  std::string id;
  std::map<std::string, SavedRoot> roots;  // By container.
  std::map<std::string, Part> volumes;     // emptyDirs, by name.
  std::optional<SavedMemory> memory;

  [[nodiscard]] StateLevel level() const {
    return memory ? StateLevel::kMemory : StateLevel::kFilesystem;
  }
  [[nodiscard]] std::vector<Part> parts() const;
};
using CheckpointPtr = std::shared_ptr<const Checkpoint>;

Result<> check_checkpoint_id(std::string_view id);

// Images' layers are written by name, and read as folders of `layers`.
std::string encode_checkpoint(const Checkpoint& checkpoint);
// Fails with kUnsupported if it is too new, and with kInvalid if it is damaged.
Result<Checkpoint> decode_checkpoint(std::string_view text, const Path& layers);

}  // namespace sandbar::node

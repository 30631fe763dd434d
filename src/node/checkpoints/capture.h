#pragma once

#include <map>
#include <string>
#include <vector>

#include "node/checkpoints/checkpoint_store.h"
#include "node/kernel/tree_copy.h"

// The blocking steps of making a checkpoint.
namespace sandbar::node {

// Refuses what would leave less than `reserve` bytes free at `folder`.
Result<> check_room(const Path& folder, uint64_t bytes, uint64_t reserve);

class Capture {
 public:
  struct Source {
    Path folder;  // The pod's home.
    Fd mounts;
    uint32_t id_base = 0;
    std::vector<std::string> containers;
    std::vector<std::string> volumes;  // Its emptyDirs.
    CheckpointPtr origin;              // For what the pod has not taken from it yet.
  };

  // `name` is new, and becomes part of its parts' names.
  Capture(std::shared_ptr<CheckpointStore> store, std::string id, std::string name,
          uint64_t reserve);

  Result<> begin();
  // An empty folder, for the tool to fill before copy().
  Result<Path> add_memory(SavedMemory memory);
  // While the pod stands still.
  Result<> copy(const Source& source);
  // The pod may run again.
  Result<Checkpoint> finish();

 private:
  Result<Part> add_part();
  // Nothing if there is no such folder.
  Result<std::optional<Part>> copy_part(int home, const Path& inside, uint32_t id_base);
  Result<> copy_root(const Source& source, int home, const std::string& container);
  Result<> copy_volume(const Source& source, int home, const std::string& volume);
  Result<> flatten(SavedRoot& root);
  Result<> seal(Part& part);

  std::shared_ptr<CheckpointStore> store_;
  std::string name_;
  uint64_t reserve_;
  CheckpointStore::Draft draft_;
  Checkpoint checkpoint_;
  int parts_ = 0;
  uint64_t granted_ = 0;  // Bytes that may be written before the disk is looked at again.
};

}  // namespace sandbar::node

#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "base/error.h"
#include "base/task.h"
#include "objects/object.h"
#include "objects/state.h"
#include "store/pod_host.h"

namespace sandbar {

struct SaveOrder {
  ObjectPtr pod;
  PodAddress address;
  std::string id;                              // [a-z0-9-]+, chosen by the caller.
  StateLevel level = StateLevel::kFilesystem;  // Or kMemory.
  // Otherwise the pod is left frozen, so that nothing happens in it that the checkpoint lacks.
  bool keep_running = true;
};

struct SavedState {
  std::string id;
  StateLevel level = StateLevel::kFilesystem;
  uint64_t bytes = 0;
};

// Keeps what a pod holds, in place or in a checkpoint. Every call may be repeated after a crash.
class PodStates {
 public:
  virtual ~PodStates() = default;

  // Fails with kUnsupported, and the way to get that level. `pod` need not exist yet.
  [[nodiscard]] virtual Result<> can_keep(const Object& pod, StateLevel level) const = 0;

  virtual Task<Result<>> freeze(PodAddress pod) = 0;
  virtual Task<Result<>> thaw(PodAddress pod) = 0;

  // Returns once the checkpoint is whole and synced. A failure leaves none, and the pod as it was.
  // The pod may be frozen, and then stays so.
  virtual Task<Result<SavedState>> save(SaveOrder order) = 0;

  // A pod with the annotation state::kRestoreAnnotation starts from that checkpoint. Where this is
  // true it does so only once `restore` is called, so any unused pod of the same image will do.
  [[nodiscard]] virtual bool restores_into_running_pods() const = 0;
  // Call it before the agent's init. It does nothing where pods start restored.
  virtual Task<Result<>> restore(PodAddress pod, std::string id) = 0;

  // Fails with kNotFound, or names what is damaged or too new.
  virtual Task<Result<SavedState>> describe(std::string id) = 0;
  virtual Task<Result<std::vector<std::string>>> list() = 0;
  // What a pod or another checkpoint still rests on stays until that is gone.
  virtual Task<Result<>> remove(std::string id) = 0;
};

}  // namespace sandbar

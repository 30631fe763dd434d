#pragma once

#include <string_view>

#include "base/file.h"
#include "base/task.h"
#include "objects/object.h"

namespace sandbar::node {

struct PodState;
struct RunRequest;

// Writes a container's processes to files, from which RunRequest::memory_image starts them again.
class MemoryTool {
 public:
  virtual ~MemoryTool() = default;

  // A checkpoint records it, and only the same tool restores that.
  [[nodiscard]] virtual std::string_view name() const = 0;
  // Fails with kUnsupported, and the way to get it.
  [[nodiscard]] virtual Result<> can_keep(const Object& pod) const = 0;

  // The pod is frozen and `folder` empty. On success the processes stand still until resume().
  virtual Task<Result<>> dump(PodState& pod, size_t container, Path folder) = 0;
  // Follows each dump, even one that failed. The caller then sets the freezer as it should be.
  virtual Task<> resume(PodState& /*pod*/, size_t /*container*/) { co_return; }

  // For a request that has a memory_image.
  virtual void prepare_restore(const PodState& /*pod*/, RunRequest& /*request*/) const {}
  // Whether a restore makes the pod's namespaces itself, and then gives it its link.
  [[nodiscard]] virtual bool makes_namespaces() const { return false; }
};

}  // namespace sandbar::node

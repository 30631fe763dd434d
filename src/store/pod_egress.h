#pragma once

#include "base/error.h"
#include "base/task.h"
#include "objects/object.h"

namespace sandbar {

class Caches;

// What keeps a pod to the rules of the Sandbox that owns it (objects/egress.h). It follows the
// store by itself, so rules are set by writing the Sandbox, and end with it.
class PodEgress {
 public:
  virtual ~PodEgress() = default;

  // Whether it can tell domains apart, and not only addresses.
  [[nodiscard]] virtual bool knows_domains() const = 0;
  // Fails, with the way to get one, if such a pod has no way out at all.
  [[nodiscard]] virtual Result<> connects(JsonView /*pod_spec*/) const { return {}; }
  // Ends when the rules that `sandbox` has, or later ones, are in force. It must have been written
  // or read through `caches`.
  virtual Task<Result<>> enforced(Caches& caches, ObjectPtr sandbox) = 0;
  // Any part of the work that falls to the process that runs the controllers, until it is
  // cancelled.
  virtual Task<> keep(Caches& /*caches*/) { co_return; }
};

}  // namespace sandbar

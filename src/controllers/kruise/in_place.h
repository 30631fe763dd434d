#pragma once

#include "controllers/kruise/sandbox_pods.h"

namespace sandbar::kruise {

// Brings a running pod to its Sandbox's images, CPU and memory, and keeps the InplaceUpdate
// condition in `status`. `readiness` is the pod's, and is made false until the change shows.
Task<Result<>> change_in_place(const Context& context, SandboxPods& pods, ObjectPtr sandbox,
                               ObjectPtr pod, Readiness& readiness, Json& status);

}  // namespace sandbar::kruise

#pragma once

#include <string>

#include "controllers/context.h"

namespace sandbar::kruise {

// Runs an upgrade's hook, {exec: {command}, timeoutSeconds, tag?}, through a pod's agent: as root,
// or as the agent's own user if it is not root. An earlier run with its tag, as a crash may leave,
// is killed first. An error has the exit code and the end of the output.
Task<Result<>> run_hook(Context context, PodAddress pod, std::string token, Json hook);

}  // namespace sandbar::kruise

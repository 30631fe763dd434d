#pragma once

#include <string>

#include "controllers/context.h"

// The volumes that a Sandbox's annotation asks for.
namespace sandbar::kruise {

// Refuses, before a sandbox is spent on it, a list of mounts that sandboxes made from `blueprint`
// in the namespace `ns` could not be given. An empty text costs nothing.
Task<Result<>> check_mounts(Context context, std::string ns, Json blueprint, std::string list);

// Gives the running pod those that it lacks. Any number of processes may do so at once. Its agent
// must have been initialised.
Task<Result<>> make_mounts(Context context, ObjectPtr sandbox, PodAddress pod);

}  // namespace sandbar::kruise

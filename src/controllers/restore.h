#pragma once

#include <string>

#include "controllers/context.h"
#include "objects/pause.h"

// Starting a pod from a checkpoint, wherever it runs.
namespace sandbar {

// Of the container that runs the agent, which is the first if the agent is not ours.
JsonView agent_status_of(const Object& pod);

// For a pod that is yet to be created.
void start_from(Object& pod, const Origin& origin, PodHost& host);
// Whether start_from() left something for restore_once() to do to the pod's present containers.
bool awaits_restore(const Object& pod);

// Where pods start bare, gives a running one the checkpoint's files, once for each start of its
// container. Gives whether the pod is now as the checkpoint has it. `pods` must hold it.
Task<Result<bool>> restore_once(Context context, Cache& pods, ObjectPtr pod, PodAddress address,
                                std::string checkpoint);
// Whether another try may get further.
bool is_passing(const Error& error);

}  // namespace sandbar

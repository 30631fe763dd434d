#pragma once

#include "agent/spawn.h"
#include "agent/tasks/record.h"
#include "agent/tasks/sidecar.h"
#include "net/loop.h"

// A keeper is the parent of one task's process. It copies the output, enforces the timeout and
// writes the ending, whether an executor lives or not. It stays while any of the task's processes
// does. Executors reach it through two FIFOs in the task's folder.
namespace sandbar::tasks {

// Forks, so the caller must have one thread, with its signals blocked, and reap its children.
// `container` is where to run `launch`; null is here.
Result<> start_keeper(const Record& task, agent::Launch launch, const MainContainer* container);

// Ends once the task has its ending, or with nothing if the keeper has gone and left none.
Task<Result<std::optional<Ending>>> await_ending(net::Loop& loop, Path folder);

// Has it stop the task's processes, and ends once it has gone.
Task<Result<>> dismiss_keeper(net::Loop& loop, Path folder);

}  // namespace sandbar::tasks

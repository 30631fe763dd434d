#pragma once

#include <string>

#include "base/error.h"
#include "base/executor.h"
#include "base/task.h"

namespace sandbar::agent {

// rename(). Where the kernel cannot, as between mounts or for a folder of a container's image, it
// copies, renames the copy and removes the source, so a failure leaves the source whole. Paths are
// absolute and normal.
Task<Result<>> move_tree(Executor& executor, std::string source, std::string destination);

}  // namespace sandbar::agent

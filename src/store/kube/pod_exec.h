#pragma once

#include <string>
#include <vector>

#include "objects/object.h"
#include "store/kube/client.h"

namespace sandbar::kube {

// Runs a command in a container, and fails unless it exits with 0. Its output is dropped. Bound the
// wait with with_timeout().
Task<Result<>> exec_in_pod(Client& client, Key pod, std::string container,
                           std::vector<std::string> command);

}  // namespace sandbar::kube

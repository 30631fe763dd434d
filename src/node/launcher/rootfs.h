#pragma once

#include "base/file.h"
#include "node/launcher/requests.h"

namespace sandbar::node {

// Moves the calling process, still the host's root, into the container's own root and into all its
// namespaces but one. Gives that one: the pod's user namespace, if it has any.
Result<Fd> enter_container(const RunRequest& request, int home);

}  // namespace sandbar::node

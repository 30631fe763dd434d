#pragma once

#include "node/launcher/requests.h"

namespace sandbar::node::oci {

// What a child of the launcher does in place of become_container(), for a request that names an OCI
// runtime. It becomes the container's shim: the runtime's parent, which passes SIGTERM on and exits
// with the container's status. It is the first process of a pid namespace that holds all the rest,
// so killing it leaves nothing. It replies once the container runs, or cannot.
[[noreturn]] void become_shim(const RunRequest& request, int home, int log, int reply);

}  // namespace sandbar::node::oci

#pragma once

#include "base/error.h"
#include "node/launcher/requests.h"

// What a shim does to its gVisor sandbox while that runs.
namespace sandbar::node::oci {

// Reads one order of shim_protocol.h, and forks a child that carries it out.
void take_order(const RunRequest& request, int orders);

// Gives a restored sandbox the hostname of its new pod, and its agent the new pod's variables.
Result<> give_identity(const RunRequest& request);

}  // namespace sandbar::node::oci

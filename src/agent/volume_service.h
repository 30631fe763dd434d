#pragma once

#include "agent/settings.h"
#include "net/http_server.h"

// E2B's volume content API, in an agent whose root is the volume.
namespace sandbar::agent {

// Whether the agent was started to serve a volume.
bool serves_volume(const Settings& settings);

// Makes the volume this process's root for good. The kernel then keeps every path and link inside
// it, however its sandboxes change them meanwhile.
Result<> enter_volume(const Settings& settings);

// Answers the request, or fails and leaves that to its caller.
Task<Result<>> serve_volume(Executor& executor, net::Exchange& exchange);

}  // namespace sandbar::agent

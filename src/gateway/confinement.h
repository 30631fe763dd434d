#pragma once

#include "gateway/gateway.h"

namespace sandbar::gateway {

// As Gateway::serve(), for a port that also serves pages of our own. What a sandbox answers under
// any host but its own is marked so that a browser gives it no power over that host's origin.
Task<> serve_confined(Gateway& gateway, Protocol& protocol, net::Exchange& exchange);

}  // namespace sandbar::gateway

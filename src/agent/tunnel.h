#pragma once

#include "net/http_server.h"
#include "net/loop.h"

// Ways to the sandbox's ports for a host that cannot enter its network namespace.
namespace sandbar::agent {

// CONNECT localhost:<port>. It answers the request, or fails and leaves that to its caller.
Task<Result<>> serve_tunnel(net::Loop& loop, net::Exchange& exchange);
// GET /mux, upgraded to net/mux.h's protocol. It fails likewise.
Task<Result<>> serve_mux_upgrade(net::Loop& loop, net::Exchange& exchange);

// Takes standard input and output for itself, leaving /dev/null and standard error in their place.
// The task serves whichever host is at their other end, now or later.
Result<Task<>> serve_mux_stdio(net::Loop& loop);

}  // namespace sandbar::agent

#pragma once

#include "agent/settings.h"
#include "net/http_server.h"

// GET and POST /files. Each answers the request, or fails and leaves that to its caller.
namespace sandbar::agent {

Task<Result<>> download(Executor& executor, net::Exchange& exchange, const Caller& caller);
Task<Result<>> upload(Executor& executor, net::Exchange& exchange, const Caller& caller);

}  // namespace sandbar::agent

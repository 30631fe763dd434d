#pragma once

#include "agent/settings.h"
#include "base/executor.h"
#include "net/http_server.h"

namespace sandbar::agent {

// A build's COPY step: see template_protocol::kUnpackPath. The archive holds what `source` matched,
// by its paths in the build's context. A failure may leave some of it written.
Task<Result<>> serve_unpack(Executor& executor, net::Exchange& exchange, const Settings& settings);

}  // namespace sandbar::agent

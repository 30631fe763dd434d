#pragma once

#include "base/executor.h"
#include "net/http_server.h"

namespace sandbar::agent {

// Applies the records in the request's body to the root filesystem. It follows no link and enters
// no mount. Without `same_image` it deletes nothing, since it cannot tell what the sandbox had
// deleted from what its image never had.
Task<Result<>> restore_changes(Executor& executor, net::Exchange& exchange, bool same_image);

}  // namespace sandbar::agent

#pragma once

#include "controllers/kruise/directory.h"
#include "manager/router.h"

namespace sandbar::manager {

// OpenKruise's GET /debug, but of the asker's own sandboxes, and with no tokens.
void add_debug_route(const Context& context, kruise::Directory& directory, Router& router);

}  // namespace sandbar::manager

#pragma once

#include "controllers/kruise/directory.h"
#include "manager/router.h"

// Which sandboxes a request may reach. Another's gives the very answer that a missing one does.
namespace sandbar::manager {

Error no_such_sandbox(std::string_view id);

// E2B's sandboxes are a team's. OpenKruise's are a key's.
bool is_askers(const Object& sandbox, const Request& request);

// The one that the request's first argument names, in any state.
Task<Result<ObjectPtr>> find_own(kruise::Directory& directory, const Request& request);

}  // namespace sandbar::manager

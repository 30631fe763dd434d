#pragma once

#include "base/json.h"

namespace sandbar {

// Makes `hook` a container's postStart. The command of one that it had follows after "--", for the
// new one to run. Fails, leaving the container as it was, if either of two hooks is no command.
Result<> put_start_hook_first(Json& container, JsonView hook);

}  // namespace sandbar

#pragma once

#include <functional>
#include <string_view>

#include "agent/state/root_view.h"

namespace sandbar::agent {

using ChangeSink = std::function<Task<Result<>>(std::string_view)>;

// Sends every change to the root filesystem as records, and then kEnd or kFailure. Fails if it
// could not send the first of those.
Task<Result<>> save_changes(Executor& executor, const FolderIndex& index, ChangeSink send);

}  // namespace sandbar::agent

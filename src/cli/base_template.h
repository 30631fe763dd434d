#pragma once

#include <optional>

#include "store/cache.h"

namespace sandbar::cli {

inline constexpr std::string_view kBaseImage = "sandbar/base";
inline constexpr std::string_view kInterpreterImage = "sandbar/code-interpreter";

// Makes the template `base` and its pool where they are absent, and leaves a user's changes to them
// alone, but for the pool's size if `pool` is given.
Task<Result<>> ensure_base_template(Store& store, std::optional<int> pool);
// The same for `code-interpreter-v1`. Kernels are dear, so without `pool` it gets none...
Task<Result<>> ensure_interpreter_template(Store& store, std::optional<int> pool);
// ...until this has seen its first sandbox start.
Task<> warm_interpreter_once_used(Executor& executor, Caches& caches);

}  // namespace sandbar::cli

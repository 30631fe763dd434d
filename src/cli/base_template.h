#pragma once

#include <optional>

#include "store/store.h"

namespace sandbar::cli {

inline constexpr std::string_view kBaseImage = "sandbar/base";

// Makes the template `base` and its pool where they are absent, and leaves a user's changes to them
// alone, but for the pool's size if `pool` is given.
Task<Result<>> ensure_base_template(Store& store, std::optional<int> pool);

}  // namespace sandbar::cli

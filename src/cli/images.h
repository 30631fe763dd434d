#pragma once

#include <vector>

#include "cli/command.h"
#include "cli/data_dir.h"

namespace sandbar::cli {

// Imports into the folder itself, and shows how far it is if that takes long.
Result<> import_into(const DataDir& data_dir, std::string_view name, const Path& archive);

// `image pull`, `image ls` and `image rm`.
std::vector<Command> image_commands();

}  // namespace sandbar::cli

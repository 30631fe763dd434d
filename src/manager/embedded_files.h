#pragma once

#include <optional>
#include <string_view>

namespace sandbar::manager {

// One of the files that this folder's CMakeLists.txt builds into the program, by its base name.
std::optional<std::string_view> embedded_file(std::string_view name);

}  // namespace sandbar::manager

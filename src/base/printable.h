#pragma once

#include <string>
#include <string_view>

namespace sandbar {

// Valid UTF-8 with a space for each control character, so that a sandbox's words steer no terminal.
std::string printable(std::string_view text);

}  // namespace sandbar

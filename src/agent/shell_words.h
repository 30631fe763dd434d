#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"

namespace sandbar::agent {

// Splits at blanks and undoes quotes and backslashes, as Python's shlex.split does. Nothing is
// expanded, and no other character is special.
Result<std::vector<std::string>> split_shell_words(std::string_view text);

}  // namespace sandbar::agent

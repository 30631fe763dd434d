#pragma once

#include <string>
#include <string_view>

#include "base/error.h"

namespace sandbar {

inline constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";

// A text file's bytes, converted if they are UTF-16 as Windows' shells write it. A byte order mark
// stays, as kByteOrderMark.
Result<std::string> as_utf8(std::string_view bytes);

}  // namespace sandbar

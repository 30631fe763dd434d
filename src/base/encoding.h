#pragma once

#include <string>
#include <string_view>

#include "base/error.h"

namespace sandbar {

std::string to_hex(std::string_view bytes);
// The standard alphabet, padded.
std::string to_base64(std::string_view bytes);
// Takes the standard and the URL alphabet, padded or not.
Result<std::string> from_base64(std::string_view text);

}  // namespace sandbar

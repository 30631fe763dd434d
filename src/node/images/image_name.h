#pragma once

#include <string>
#include <string_view>

#include "base/error.h"

namespace sandbar::node::images {

// "sha256:" and 64 lower-case hex digits.
bool is_digest(std::string_view text);
// The digest that stands for the 32 bytes of a SHA-256 hash.
std::string as_digest(std::string_view hash);

// The one spelling of an image's name: "registry/repository:tag" or "registry/repository@digest".
Result<std::string> canonical_name(std::string_view name);

}  // namespace sandbar::node::images

#pragma once

#include <cstdint>
#include <string_view>

#include "base/json.h"

// Requests in protobuf's JSON form.
namespace sandbar::agent {

// Parses `text`, and refuses a field whose type is not that of its example in `shape`. There, 0
// stands for a uint32, null for anything, and the key "*" for every key. Fields that `shape` does
// not name pass, as the protocol asks.
Result<Json> parse_message(std::string_view text, std::string_view shape);

// A uint32 may be written as a number or as a string.
std::optional<uint32_t> uint32_of(JsonView value);

}  // namespace sandbar::agent

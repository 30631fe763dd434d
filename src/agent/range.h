#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

namespace sandbar::agent {

struct ByteRange {
  uint64_t offset = 0;
  uint64_t length = 0;
  bool operator==(const ByteRange&) const = default;
};

// What a Range header selects of `size` bytes; a length of 0 if that is none of them. Nothing where
// the whole file is to be sent, as HTTP allows: no header, a malformed one, or several ranges.
std::optional<ByteRange> select_range(std::string_view header, uint64_t size);

}  // namespace sandbar::agent

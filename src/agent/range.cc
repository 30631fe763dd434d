#include "agent/range.h"

#include <algorithm>

#include "base/text.h"

namespace sandbar::agent {
namespace {

// A position too large to hold is past the end of any file.
std::optional<uint64_t> range_position(std::string_view text) {
  if (text.empty() || text.find_first_not_of("0123456789") != std::string_view::npos) {
    return std::nullopt;
  }
  return parse_number<uint64_t>(text).value_or(UINT64_MAX);
}

}  // namespace

std::optional<ByteRange> select_range(std::string_view header, uint64_t size) {
  const auto [unit, range] = cut(header, '=');
  if (!equal_ignoring_case(unit, "bytes") || range.find('-') == std::string_view::npos) {
    return std::nullopt;
  }
  const auto [from, to] = cut(trim(range), '-');
  const auto first = range_position(from);
  const auto last = range_position(to);
  if (from.empty() && last) {
    const uint64_t length = std::min(*last, size);
    return ByteRange{size - length, length};
  }
  if (!first || (!to.empty() && last < first)) return std::nullopt;
  if (*first >= size) return ByteRange{size, 0};
  return ByteRange{*first, std::min(last.value_or(size), size - 1) - *first + 1};
}

}  // namespace sandbar::agent

#pragma once

#include <charconv>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace sandbar {

using StringMap = std::map<std::string, std::string, std::less<>>;

// Empty pieces are kept; empty text has no pieces.
std::vector<std::string_view> split(std::string_view text, char separator);
// What stands before and after the first separator; all and nothing if there is none.
std::pair<std::string_view, std::string_view> cut(std::string_view text, char separator);
std::string join(std::span<const std::string> pieces, std::string_view separator);
std::string_view trim(std::string_view text);
std::string to_lower(std::string_view text);
bool equal_ignoring_case(std::string_view a, std::string_view b);

// Users' text for a message: in double quotes, control characters escaped, cut at `limit` bytes.
std::string quote(std::string_view text, size_t limit = 256);
// `text` with each byte that is not part of a UTF-8 character replaced by U+FFFD.
std::string to_valid_utf8(std::string_view text);

// Nothing unless the whole text is one number that fits.
template <class Number>
std::optional<Number> parse_number(std::string_view text) {
  Number number{};
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  if (error != std::errc() || end != text.end()) return std::nullopt;
  return number;
}

}  // namespace sandbar

#pragma once

#include <source_location>
#include <string>
#include <string_view>
#include <vector>

namespace sandbar::fuzz {

// Besides not crashing, each target checks something that must hold for any input.
struct Target {
  std::string_view name;
  void (*run)(std::string_view input);
  std::vector<std::string> samples;  // What libFuzzer starts from.
};

std::vector<Target> stream_targets();
std::vector<Target> routing_targets();
std::vector<Target> object_targets();
std::vector<Target> archive_targets();
std::vector<Target> checkpoint_targets();
std::vector<Target> uplink_targets();

// Aborts, so that libFuzzer saves the input.
void require(bool holds, std::string_view rule,
             std::source_location where = std::source_location::current());

// The start of `rest`, which loses it.
inline std::string_view take(std::string_view& rest, size_t most) {
  const std::string_view piece = rest.substr(0, most);
  rest.remove_prefix(piece.size());
  return piece;
}

// `outline` tells what it reads from the input, when that comes in pieces of a given size.
inline void require_same_in_pieces(std::string_view input,
                                   std::string (*outline)(std::string_view, size_t)) {
  require(outline(input, input.size()) == outline(input, 1 + input.size() % 61),
          "where the input is cut does not matter");
}

}  // namespace sandbar::fuzz

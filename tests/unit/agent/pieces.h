#pragma once

#include <rapidcheck.h>

#include <string>
#include <string_view>
#include <vector>

#include "base/text.h"

namespace sandbar::agent {

// Inside a property: `bytes`, cut at random places.
inline std::vector<std::string_view> random_pieces(std::string_view bytes) {
  std::vector<std::string_view> pieces;
  while (!bytes.empty()) {
    pieces.push_back(bytes.substr(0, *rc::gen::inRange<size_t>(1, 40)));
    bytes.remove_prefix(pieces.back().size());
  }
  return pieces;
}

// Text made of `fragments`, which finds a parser's corners sooner than random bytes do.
inline rc::Gen<std::string> text_of(const std::vector<std::string>& fragments) {
  return rc::gen::map(rc::gen::container<std::vector<std::string>>(rc::gen::elementOf(fragments)),
                      [](const std::vector<std::string>& chosen) { return join(chosen, ""); });
}

}  // namespace sandbar::agent

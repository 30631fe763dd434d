#pragma once

#include <span>
#include <string_view>

#include "objects/kinds.h"

// What the dashboard shows of each object: a small row, of one form for all dialects.
namespace sandbar::manager {

inline constexpr std::string_view kSandboxesSection = "sandboxes";
inline constexpr std::string_view kPoolsSection = "pools";

// A row keeps so many pairs of a sandbox's metadata, and so many bytes of each text.
inline constexpr size_t kMostRowPairs = 16;
inline constexpr size_t kLongestRowText = 128;
inline constexpr size_t kLongestRowMessage = 512;

struct ShownKind {
  std::string_view dialect;
  const Kind& kind;
  std::string_view section;
  JsonObject (*fields_of)(const Object&);
  // Whether the API has a cache of the kind anyway.
  bool cached = true;

  [[nodiscard]] JsonObject row_of(const Object& object) const;
};

std::span<const ShownKind> shown_kinds();

inline int64_t unix_millis(Time time) { return time.time_since_epoch() / 1ms; }

}  // namespace sandbar::manager

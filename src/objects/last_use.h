#pragma once

#include <optional>
#include <string_view>

#include "objects/object.h"

namespace sandbar {

// On what Sandbar suspends or removes once it is left alone: about when it was last used.
inline constexpr std::string_view kLastUsedAnnotation = "sandbar.dev/last-used";

inline std::optional<Time> last_use_of(const Object& object) {
  return time_of(object.metadata()["annotations"][kLastUsedAnnotation]);
}

}  // namespace sandbar

#pragma once

#include <string_view>

#include "objects/object.h"

// Labels that change who sees an object. Without them it is its namespace's alone.
namespace sandbar {

// "true" on a SandboxTemplate or SandboxSet from which every team may make sandboxes of its own.
inline constexpr std::string_view kPublicLabel = "sandbar.dev/public";
// "true" on what Sandbar makes for its own work, which the E2B API shows to nobody.
inline constexpr std::string_view kInternalLabel = "sandbar.dev/internal";

inline bool is_public(const Object& object) { return object.label(kPublicLabel) == "true"; }
inline bool is_internal(const Object& object) { return object.label(kInternalLabel) == "true"; }

}  // namespace sandbar

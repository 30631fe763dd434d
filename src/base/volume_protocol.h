#pragma once

#include <string_view>

// How an agent comes to serve the content of a volume, and nothing else.
namespace sandbar::volume_protocol {

// Holds the folder at which the volume is mounted.
inline constexpr std::string_view kVariable = "SANDBAR_VOLUME";
// Followed by "path", "dir" or "file", as E2B's /volumecontent/{id}/ is.
inline constexpr std::string_view kPathPrefix = "/volume/";

}  // namespace sandbar::volume_protocol

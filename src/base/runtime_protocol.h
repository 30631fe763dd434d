#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <string_view>

// How the agent comes to serve the routes of agent-sandbox's runtime.
namespace sandbar::runtime_protocol {

// Where clients look for a runtime, unless they are told otherwise.
inline constexpr uint16_t kPort = 8888;

// The routes are off unless the agent starts with this variable. It holds kGatewayOnly, or a port
// on which they are also open to whoever can reach it.
inline constexpr std::string_view kVariable = "SANDBAR_RUNTIME";
inline constexpr std::string_view kGatewayOnly = "gateway";

// On the agent's own port they are below kPrefix, and need its init secret in kSecretHeader.
inline constexpr std::string_view kPrefix = "/runtime";
inline constexpr std::string_view kSecretHeader = "X-Sandbar-Runtime";

inline bool is_route(std::string_view path) {
  constexpr std::array<std::string_view, 3> kWithPath{"/download/", "/list/", "/exists/"};
  return path == "/execute" || path == "/upload" ||
         std::ranges::any_of(kWithPath, [&](auto route) { return path.starts_with(route); });
}

}  // namespace sandbar::runtime_protocol

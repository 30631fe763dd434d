#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "base/error.h"
#include "net/http.h"

namespace sandbar::gateway {

inline constexpr std::string_view kPathPrefix = "/kruise/";
inline constexpr std::string_view kSandboxIdHeader = "E2b-Sandbox-Id";
inline constexpr std::string_view kTrafficTokenHeader = "E2B-Traffic-Access-Token";

// Where a request says that it is going.
struct Destination {
  std::string sandbox_id;  // Empty for a /files URL that only its signature ties to a sandbox.
  uint16_t port = 0;
  std::string target;  // What the sandbox is to be asked for.

  bool operator==(const Destination&) const = default;
};

// Nothing if the request is not for a sandbox, and kInvalid if it names one badly. The first of
// these decides: the host, the path, the headers, a bare /files. The host comes first because a
// browser takes whatever answers there to be that sandbox.
std::optional<Result<Destination>> destination_of(const net::RequestHead& request);

// Whether its Host is that of a sandbox's port, which is then an origin of its own.
bool is_for_sandboxes_host(const net::RequestHead& request);

// Whether any reading of `target` leads to the agent's /init.
bool is_agent_init(std::string_view target);

}  // namespace sandbar::gateway

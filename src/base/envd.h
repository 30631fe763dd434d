#pragma once

#include <cstdint>
#include <string_view>

// What the agent, the gateway and the manager must agree on.
namespace sandbar::envd {

inline constexpr uint16_t kPort = 49983;
// The release of E2B's own agent whose behaviour ours has. SDKs enable features by it.
inline constexpr std::string_view kVersion = "0.6.13";
inline constexpr std::string_view kTokenHeader = "X-Access-Token";

// An agent obeys nobody until `POST /init` shows it, in kInitHeader, the secret whose SHA-256 it
// was started with, in hex, in the variable kInitDigestVariable. The body is
// {accessToken?, envVars?, defaultUser?, defaultWorkdir?}; the answer is 204. It may be repeated.
inline constexpr std::string_view kInitHeader = "X-Sandbar-Init";
inline constexpr std::string_view kInitDigestVariable = "SANDBAR_INIT_DIGEST";

// An agent that was restored from another sandbox's memory finds its own container's variables in
// this file, parted by NULs. It is then as if it had been started with them, and obeys nobody.
inline constexpr const char* kIdentityFile = "/dev/.sandbar-identity";

}  // namespace sandbar::envd

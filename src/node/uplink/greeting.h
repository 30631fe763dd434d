#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace sandbar::node::uplink {

inline constexpr size_t kMostGreetingBytes = size_t{32} << 10U;

// The host that a client's first bytes ask for: TLS's server name, or HTTP's Host. Nothing while
// more bytes are needed. Empty if they name no host, or more than one.
std::optional<std::string> host_greeted_in(std::string_view bytes);

}  // namespace sandbar::node::uplink

#pragma once

#include <string>
#include <vector>

#include "net/stream.h"

namespace sandbar::net {

// The IP addresses of a name, or of an address, in the order in which to try them.
Task<Result<std::vector<std::string>>> resolve(Loop& loop, std::string host);

// To the first of `ips` that answers.
Task<Result<StreamPtr>> connect_to_any(Loop& loop, std::vector<std::string> ips, uint16_t port);

}  // namespace sandbar::net

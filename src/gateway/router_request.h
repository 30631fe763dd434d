#pragma once

#include <cstdint>
#include <string>

#include "base/runtime_protocol.h"
#include "base/times.h"
#include "net/http.h"
#include "objects/object.h"

namespace sandbar::gateway {

// Where a request of agent-sandbox's router protocol says that it is going. It has no address:
// X-Sandbox-Pod-IP must be well formed, but only the Sandbox's own pod is ever dialled.
struct RouterRequest {
  Key sandbox{"default", ""};
  std::string uid;  // Empty if none was given.
  uint16_t port = runtime_protocol::kPort;
  Duration timeout = 180s;

  static bool is_in(const net::Headers& headers);
  // Fails with kInvalid, and names the header.
  static Result<RouterRequest> parse(const net::Headers& headers);
};

}  // namespace sandbar::gateway

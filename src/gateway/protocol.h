#pragma once

#include "base/task.h"
#include "net/http_server.h"

namespace sandbar::gateway {

// One way for a request to name a sandbox, with its own access rules and error bodies.
class Protocol {
 public:
  virtual ~Protocol() = default;

  [[nodiscard]] virtual bool claims(const net::RequestHead& request) const = 0;
  // Only for a request that it claims, once the caches have filled. It answers through
  // Carrier::forward(), or by itself.
  virtual Task<> serve(net::Exchange& exchange) = 0;
};

}  // namespace sandbar::gateway

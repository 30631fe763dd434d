#pragma once

#include <memory>

#include "base/executor.h"
#include "base/task.h"
#include "gateway/routes.h"
#include "net/connection_pool.h"
#include "net/http_server.h"
#include "store/pod_host.h"

namespace sandbar::gateway {

// Carries requests to the ports of sandboxes. It must outlive the server that calls it.
class Gateway {
 public:
  Gateway(Executor& executor, const Routes& routes, PodHost& host,
          net::ConnectionPool& connections);
  ~Gateway();

  // Whether the request is meant for a sandbox. What is not goes to the API.
  [[nodiscard]] bool claims(const net::RequestHead& request) const;
  // Only for a request that it claims.
  Task<> serve(net::Exchange& exchange);

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace sandbar::gateway

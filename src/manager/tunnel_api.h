#pragma once

#include "controllers/kruise/directory.h"
#include "manager/router.h"

namespace sandbar::manager {

// Upgrades a request into a TCP connection to a port of one of the key's sandboxes.
class TunnelApi {
 public:
  static constexpr std::string_view kProtocol = "sandbar-tcp";
  static constexpr size_t kMostTunnels = 1024;
  static constexpr Duration kDialTime = 10s;
  static constexpr Duration kKeyCheckInterval = 5s;

  TunnelApi(const Context& context, kruise::Directory& directory, Router& router);

 private:
  Task<Reply> open(Request& request);
  Task<Result<>> until_revoked(const Request& request);

  Context context_;
  Router& router_;
  kruise::Directory& directory_;
  Shares tunnels_{kMostTunnels, "tunnels"};
};

}  // namespace sandbar::manager

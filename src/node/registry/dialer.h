#pragma once

#include <optional>
#include <string_view>

#include "net/tls.h"
#include "node/registry/options.h"

namespace sandbar::node::registry {

// By its spelling alone, so that no name server can make it so.
bool is_loopback_host(std::string_view host);
// `list` is in the form of NO_PROXY: names, which cover their subdomains, addresses, or "*".
bool bypasses_proxy(std::string_view list, const net::Address& address);

// What one pull may reach, and has reached.
struct Reach {
  bool public_only = false;
  bool stayed_public = true;
};

// Connects to registries, and to where they lead.
class Dialer {
 public:
  Dialer(net::Loop& loop, Options options) : loop_(loop), options_(std::move(options)) {}

  [[nodiscard]] net::Loop& loop() const { return loop_; }
  [[nodiscard]] const Options& options() const { return options_; }
  [[nodiscard]] bool allows_plain_http(const Url& url) const;

  // Fails with kForbidden outside `reach`, and with kUnauthenticated for a certificate that is not
  // trusted. It connects to the very addresses that it has checked.
  Task<Result<net::StreamPtr>> connect(Url url, Reach& reach);

 private:
  Task<Result<net::StreamPtr>> open(net::Address address, bool proxied, Reach& reach);
  Task<Result<net::StreamPtr>> tunnel(net::Address proxy, net::Address address);

  net::Loop& loop_;
  Options options_;
  std::optional<net::TlsClient> tls_;  // Made late, since reading the authorities is slow.
};

}  // namespace sandbar::node::registry

#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>

#include "base/file.h"
#include "node/registry/url.h"

namespace sandbar::node::registry {

// What an operator may choose. A registry is "host" or "host:port", as images name it.
struct Options {
  std::multimap<std::string, Url> mirrors;  // Tried in order, before the registry itself.
  std::set<std::string> insecure;           // May speak plain HTTP, as loopback may.
  std::set<std::string> for_teams;          // Open to all keys, whatever their addresses.
  Path docker_config;                       // Its logins serve the admin's pulls alone.
  std::string authorities;                  // In PEM. If empty, the system's.
  std::optional<net::Address> proxy;        // For HTTPS.
  std::string proxy_login;
  std::string no_proxy;
};

}  // namespace sandbar::node::registry

#pragma once

#include <deque>
#include <string>

#include "base/times.h"
#include "gateway/routes.h"
#include "net/http.h"

namespace sandbar::gateway {

// Finds the sandbox whose token signed a /files URL, by trying every token. Only searches that find
// nothing are rationed, and sandboxes found lately are tried even when the ration is spent.
class SignerSearch {
 public:
  static constexpr int kMissesInABurst = 50;
  static constexpr Duration kTimePerMiss = 100ms;
  static constexpr size_t kRemembered = 32;

  explicit SignerSearch(const Routes& routes) : routes_(routes) {}

  // Fails with kUnauthenticated, or with kExhausted when it did not look everywhere.
  Result<RoutePtr> find(const net::RequestHead& request, Time now);

 private:
  const Routes& routes_;
  std::deque<std::string> recent_ids_;
  Duration debt_{};  // Each miss adds to it, and passing time pays it off.
  Time last_search_;
};

}  // namespace sandbar::gateway

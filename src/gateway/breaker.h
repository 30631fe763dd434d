#pragma once

#include <string>

#include "base/error.h"
#include "base/executor.h"
#include "base/metrics.h"
#include "base/shares.h"

namespace sandbar::gateway {

struct Limits {
  size_t requests = 65536;     // Under way, whether or not they have reached a sandbox.
  size_t connections = 32768;  // To sandboxes, each carrying a request.
  size_t pending = 32768;      // Requests whose connection is being made.
  size_t retries = 64;         // Those of them that are on their second try.
};

// Shares of one thing among sandboxes, with its metrics.
class Breaker {
 public:
  Breaker(const std::string& name, size_t limit);

  // One unit, for as long as the result lives. Both fail with kExhausted.
  Result<Subscription> enter() { return enter(""); }
  // A peer gets no more than it leaves free, so that stalled ones cannot starve the rest.
  Result<Subscription> enter(const std::string& peer);

 private:
  Shares shares_;
  metrics::Gauge use_;
  metrics::Counter refusals_;
};

}  // namespace sandbar::gateway

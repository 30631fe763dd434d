#pragma once

#include <map>
#include <string>

#include "base/error.h"
#include "base/executor.h"
#include "base/metrics.h"

namespace sandbar::gateway {

struct Limits {
  size_t requests = 65536;     // Under way, whether or not they have reached a sandbox.
  size_t connections = 32768;  // To sandboxes, each carrying a request.
  size_t pending = 32768;      // Requests whose connection is being made.
  size_t retries = 64;         // Those of them that are on their second try.
};

// Bounds how much of one thing is in use at once, and refuses at once past that.
class Breaker {
 public:
  Breaker(std::string name, size_t limit);

  // One unit, for as long as the result lives. Both fail with kExhausted.
  Result<Subscription> enter();
  // A peer gets no more than it leaves free, so that stalled ones cannot starve the rest.
  Result<Subscription> enter(const std::string& peer);

 private:
  Error refuse(std::string_view whose) const;

  std::string name_;
  size_t limit_;
  size_t used_ = 0;
  std::map<std::string, size_t, std::less<>> by_peer_;
  metrics::Gauge use_;
  metrics::Counter refusals_;
};

}  // namespace sandbar::gateway

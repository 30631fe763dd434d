#pragma once

#include "gateway/breaker.h"
#include "net/proxy.h"
#include "store/pod_host.h"

namespace sandbar::gateway {

// Takes a request that has been routed and admitted to its pod: the dial, the circuit breakers and
// the proxy, which every protocol shares.
class Carrier {
 public:
  static constexpr Duration kDialTime = 10s;

  Carrier(Executor& executor, PodHost& host, net::ConnectionPool& connections,
          const Limits& limits);

  // Sends `request`, less Sandbar's own secrets, with the body of `exchange`, and passes the answer
  // back. After a failure the client is yet to be answered: kExhausted is a breaker's refusal (503
  // with Retry-After), kRefused a closed port, kNotFound a pod that has gone. After those three the
  // body is unread. Pods are told apart by uid.
  Task<Result<>> forward(net::Exchange& exchange, net::RequestHead request, PodAddress pod,
                         uint16_t port);

 private:
  Task<Result<net::StreamPtr>> dial(const PodAddress& pod, uint16_t port);
  Task<Result<net::StreamPtr>> redial(const PodAddress& pod, uint16_t port);

  Executor& executor_;
  PodHost& host_;
  net::Proxy proxy_;
  Breaker connections_;
  Breaker pending_;
  Breaker retries_;
  metrics::Timing dial_time_;
  metrics::Counter passed_;
  metrics::Counter failed_;
};

}  // namespace sandbar::gateway

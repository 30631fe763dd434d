#pragma once

#include "gateway/breaker.h"
#include "net/proxy.h"
#include "net/tls.h"
#include "objects/ingress.h"
#include "store/pod_host.h"

namespace sandbar::gateway {

// A request for a sandbox that exists, once its credentials have been checked.
struct Arrival {
  const net::RequestHead& request;
  std::string_view sandbox;
  uint16_t port = 0;
  std::string_view credential;  // The kind that was asked for, or "none".
  bool allowed = false;
};

// Takes a request that has been routed and admitted to its pod: the dial, the circuit breakers and
// the proxy, which every protocol shares.
class Carrier {
 public:
  static constexpr Duration kDialTime = 10s;
  static inline const Ingress kAsItComes;

  Carrier(Executor& executor, PodHost& host, net::ConnectionPool& connections,
          const Limits& limits);

  // Sends `request`, less Sandbar's own secrets, with the body of `exchange`, and passes the answer
  // back. After a failure the client is yet to be answered: kExhausted is a breaker's refusal (503
  // with Retry-After), kRefused a closed port, kNotFound a pod that has gone. After those three the
  // body is unread. Pods are told apart by uid.
  Task<Result<>> forward(net::Exchange& exchange, net::RequestHead request, PodAddress pod,
                         uint16_t port, const Ingress& ingress = kAsItComes);

  // Protocols announce each arrival, for the one observer.
  void observe(std::function<void(const Arrival&)> observer) { observer_ = std::move(observer); }
  void announce(const Arrival& arrival) const {
    if (observer_) observer_(arrival);
  }

 private:
  Task<Result<net::StreamPtr>> dial(const PodAddress& pod, uint16_t port,
                                    const std::string& tls_name);
  Task<Result<net::StreamPtr>> redial(const PodAddress& pod, uint16_t port,
                                      const std::string& tls_name);
  // `tls_name` is empty for a port that speaks no TLS.
  Task<Result<net::StreamPtr>> connect(const PodAddress& pod, uint16_t port,
                                       const std::string& tls_name);

  Executor& executor_;
  PodHost& host_;
  net::Proxy proxy_;
  std::optional<net::TlsClient> tls_;  // Made when first needed.
  Breaker connections_;
  Breaker pending_;
  Breaker retries_;
  metrics::Timing dial_time_;
  metrics::Counter passed_;
  metrics::Counter failed_;
  std::function<void(const Arrival&)> observer_;
};

}  // namespace sandbar::gateway

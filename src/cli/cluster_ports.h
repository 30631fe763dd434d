#pragma once

#include <memory>
#include <vector>

#include "cli/cluster.h"
#include "net/http_server.h"
#include "net/tls.h"

namespace sandbar::cli {

// A role's ports for its operators: /healthz and /readyz on one, /metrics on the other.
class OperatorPorts {
 public:
  OperatorPorts(net::Loop& loop, Store& store) : loop_(loop), store_(store) {}

  Result<> open(const ClusterOptions& options);
  void set_ready(bool ready) { ready_ = ready; }

 private:
  Result<> serve_at(std::string_view address, std::string_view flag, net::Handler handler,
                    net::StreamWrapper wrap);
  Result<> prepare_tls(const ClusterOptions& options);
  Task<> serve_health(net::Exchange& exchange) const;
  Task<> serve_metrics(bool guarded, net::Exchange& exchange);
  Task<Result<>> authorise(std::string credentials);

  net::Loop& loop_;
  Store& store_;
  bool ready_ = false;
  net::TlsServer tls_;
  std::vector<std::unique_ptr<net::HttpServer>> servers_;
};

}  // namespace sandbar::cli

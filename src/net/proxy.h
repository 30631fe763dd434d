#pragma once

#include <functional>
#include <string>

#include "net/connection_pool.h"
#include "net/http_server.h"

namespace sandbar::net {

struct Upstream {
  std::string peer;  // With `port`, tells which connections may be reused.
  uint16_t port = 0;
  std::function<Task<Result<StreamPtr>>()> dial;
  // If set, it is used instead when a request is sent for the second time.
  std::function<Task<Result<StreamPtr>>()> redial;
};

// A reverse proxy that streams both ways at once, holding at most one piece of each body.
class Proxy {
 public:
  Proxy(Executor& executor, ConnectionPool& pool) : executor_(executor), pool_(pool) {}

  // Sends `request`, with the body of `exchange`, and passes the answer back; after a 101 it relays
  // the connection. Hop-by-hop headers are dropped. It ends, closing the upstream connection, when
  // the client leaves. An error is the upstream's, and means that the client is yet to be answered.
  Task<Result<>> forward(Exchange& exchange, RequestHead request, Upstream upstream);

 private:
  Executor& executor_;
  ConnectionPool& pool_;
};

}  // namespace sandbar::net

#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "manager/keys.h"
#include "net/http_server.h"

namespace sandbar::manager {

struct Request {
  net::Exchange& exchange;
  Principal principal;
  std::vector<std::string> arguments;  // What stood at the pattern's stars, decoded.
  Json body;                           // An object; empty if none was sent.

  [[nodiscard]] const net::RequestHead& head() const { return exchange.request(); }
};

using Reply = Result<net::Response>;

enum class Access : uint8_t { kOpen, kKey, kAdmin };

struct Route {
  std::string method;
  std::string pattern;  // Such as "/sandboxes/*/timeout".
  Access access = Access::kKey;
  // One that answers through the exchange itself gives a response with status 0.
  std::function<Task<Reply>(Request&)> handler;
  bool reads_own_body = false;
  // If set, the route takes only the requests for which this holds, and is tried before those that
  // take all. It is shown the principal and the arguments, but no body.
  std::function<bool(const Request&)> applies;
};

// Finds a request's route, checks its key, reads its JSON, and turns errors into responses.
class Router {
 public:
  static constexpr size_t kMostBodyBytes = size_t{2} << 20U;
  static constexpr Duration kBodyTime = 30s;

  Router(Executor& executor, const KeyRing& keys) : executor_(executor), keys_(keys) {}

  void add(Route route);
  Task<> serve(net::Exchange& exchange);

 private:
  Task<Reply> dispatch(net::Exchange& exchange);
  Task<Result<Json>> read_json(net::Exchange& exchange);

  Executor& executor_;
  const KeyRing& keys_;
  std::vector<Route> routes_;
};

}  // namespace sandbar::manager

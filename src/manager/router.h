#pragma once

#include <cstdint>
#include <functional>
#include <list>
#include <map>
#include <string>
#include <vector>

#include "base/metrics.h"
#include "base/shares.h"
#include "manager/keys.h"
#include "manager/options.h"
#include "net/http_server.h"

namespace sandbar::manager {

struct Request {
  net::Exchange& exchange;
  Principal principal;
  std::vector<std::string> arguments;  // What stood at the pattern's stars, decoded.
  Json body;                           // An object; empty if none was sent.
  Manner manner = Manner::kE2b;
  bool prefixed = false;  // It came under /kruise/api.
  bool secure = false;    // It came over TLS.
  // For the audit log: what a handler made or changed, where the path does not say.
  std::vector<std::string> subjects;

  [[nodiscard]] const net::RequestHead& head() const { return exchange.request(); }
};

using Reply = Result<net::Response>;

// For a status that no Code gives. OpenKruise's clients get the fields that they know.
net::Response refusal(const Request& request, int status, std::string_view message);

// Never fails, so that it can race a task that does.
Task<Result<>> until_client_leaves(Request& request);

// How a request went, just before its answer is sent.
struct Answered {
  std::string_view route;  // "<method> <pattern>", or "other".
  int status = 0;          // 0 if the handler has answered by itself.
  Duration taken{};
};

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
// Every route is also served under /kruise/api.
class Router {
 public:
  static constexpr size_t kMostBodyBytes = size_t{2} << 20U;
  static constexpr Duration kBodyTime = 30s;
  // Both are of requests under way, and are shared among teams. Parsed, a body may take a dozen
  // times its size.
  static constexpr size_t kMostRequests = 8192;
  static constexpr size_t kMostBodyBytesInAll = size_t{64} << 20U;

  // `bare_paths` is the manner of requests outside /kruise/api.
  Router(Executor& executor, KeyRing& keys, Manner bare_paths = Manner::kE2b,
         size_t most_requests = kMostRequests);

  using Observer = std::function<void(const Request&, const Answered&)>;

  void add(Route route);
  // `observer` is told of every request.
  void observe(Observer observer) { observers_.push_back(std::move(observer)); }
  // "<method> <pattern>" of each route.
  [[nodiscard]] std::vector<std::string> routes() const;
  [[nodiscard]] KeyRing& keys() const { return keys_; }
  // Tells them now of one whose answer may go on for long.
  void announce(const Request& request, int status);
  // Counts those that show a key. An open route that may take long counts its own.
  [[nodiscard]] Shares& requests() { return requests_; }
  Task<> serve(net::Exchange& exchange, bool secure = false);

 private:
  // The series of one route.
  struct Meter {
    explicit Meter(std::string route_name);
    void record(int status, Duration taken);

    std::string route;
    metrics::Timing timing;
    std::map<int, metrics::Counter> by_status;
  };
  struct Entry {
    Route route;
    std::optional<Meter> meter;  // From its first request.
  };

  Task<Reply> dispatch(Request& request, Meter*& meter);
  Task<Reply> answer(const Route& route, Request& request);

  Executor& executor_;
  KeyRing& keys_;
  Manner bare_paths_;
  Shares requests_;
  Shares body_bytes_{kMostBodyBytesInAll, "bytes of requests under way"};
  std::list<Entry> routes_;
  std::vector<Observer> observers_;
  Meter unrouted_{"other"};
};

}  // namespace sandbar::manager

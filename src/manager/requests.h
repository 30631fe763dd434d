#pragma once

#include <optional>
#include <string>

#include "base/times.h"
#include "controllers/kruise/order.h"
#include "manager/options.h"
#include "net/http.h"

// The E2B API's requests, read and checked. What cannot be honoured is refused by name.
namespace sandbar::manager {

// What decides how a request is read.
struct Rules {
  // The route without /v2 has a shorter default timeout, and issues a token only if asked to.
  bool v2 = true;
  Manner manner = Manner::kE2b;
  Duration longest_timeout = Options().longest_timeout;
};

struct NewSandbox {
  // Just under the 60 s after which the SDKs give up.
  static constexpr Duration kUsualPatience = 55s;

  std::string template_id;
  StringMap metadata;
  kruise::Order order;  // All of it that the body alone decides.
  Duration patience = kUsualPatience;
  bool return_ip = false;
  bool skip_init = false;
};

Result<NewSandbox> read_new_sandbox(Json body, const Rules& rules);

// The `timeout` of connect and of its own route. `fallback` serves where it is absent.
Result<Duration> read_timeout(Json body, const Rules& rules, std::optional<Duration> fallback);

// Where a sandbox stands in a listing.
struct Position {
  Time started;
  std::string id;

  auto operator<=>(const Position&) const = default;
  [[nodiscard]] std::string to_token() const;
};

struct ListQuery {
  bool running = true;
  bool paused = true;
  StringMap metadata;
  std::string template_id;
  std::optional<Time> started_after;
  bool newest_first = true;
  size_t limit = 100;
  std::optional<Position> after;
  std::optional<size_t> counted;  // The running ones, as the first page found them.
};

Result<ListQuery> read_list_query(const net::RequestHead& request, Manner manner);

}  // namespace sandbar::manager

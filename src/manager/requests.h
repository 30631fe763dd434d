#pragma once

#include <optional>
#include <string>

#include "base/times.h"
#include "net/http.h"

// The E2B API's requests, read and checked. What cannot be honoured is refused by name.
namespace sandbar::manager {

inline constexpr int64_t kLongestTimeoutSeconds = int64_t{30} * 24 * 3600;

struct NewSandbox {
  std::string template_id;
  Duration timeout{};
  StringMap metadata;
  StringMap env;
  StringMap limits;  // As a container's.
  bool secure = true;
  bool public_ports = true;
  std::optional<bool> internet;
};

// The route without /v2 has a shorter default timeout, and issues a token only if asked to.
Result<NewSandbox> read_new_sandbox(Json body, bool v2);

// The `timeout` of connect and of its own route. `fallback` serves where it is absent.
Result<Duration> read_timeout(Json body, std::optional<Duration> fallback);

// Where a sandbox stands in a listing.
struct Position {
  Time started;
  std::string id;

  auto operator<=>(const Position&) const = default;
  [[nodiscard]] std::string to_token() const;
};

struct ListQuery {
  bool running = true;
  StringMap metadata;
  std::string template_id;
  std::optional<Time> started_after;
  bool newest_first = true;
  size_t limit = 100;
  std::optional<Position> after;
};

Result<ListQuery> read_list_query(const net::RequestHead& request);

}  // namespace sandbar::manager

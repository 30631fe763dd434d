#pragma once

#include <optional>

#include "manager/builds/log.h"
#include "net/http.h"

namespace sandbar::manager {

// What a client asks of a build's log.
struct LogQuery {
  static constexpr size_t kMostEntries = 100;

  size_t offset = 0;  // Among the entries that the rest selects.
  size_t limit = kMostEntries;
  size_t least_level = 0;
  bool backward = false;
  std::optional<Time> cursor;  // In the direction of reading, the first moment that counts.
};

// Of the status route or the logs route.
Result<LogQuery> read_log_query(const net::RequestHead& request);
JsonArray select_entries(const BuildLog& log, const LogQuery& query);

}  // namespace sandbar::manager

#include "manager/builds/log_query.h"

#include <algorithm>
#include <array>

#include "objects/object.h"

namespace sandbar::manager {
namespace {

constexpr std::array<std::string_view, 4> kBuildLogLevels{"debug", "info", "warn", "error"};
constexpr uint64_t kLatestCursor = uint64_t{1} << 50U;

size_t rank_of_level(std::string_view level) {
  return std::ranges::find(kBuildLogLevels, level) - kBuildLogLevels.begin();
}

Result<> read_log_parameter(LogQuery& query, std::string_view name, std::string_view value) {
  const std::optional<uint64_t> number = parse_number<uint64_t>(value);
  if (name == "logsOffset") {
    if (!number) return fail(Code::kInvalid, "must be 0 or more");
    query.offset = *number;
  } else if (name == "limit") {
    if (!number || *number > LogQuery::kMostEntries) {
      return fail(Code::kInvalid, "must be from 0 to {}", LogQuery::kMostEntries);
    }
    query.limit = *number;
  } else if (name == "cursor") {
    if (!number || *number > kLatestCursor)
      return fail(Code::kInvalid, "must be a Unix time in ms");
    query.cursor = Time(std::chrono::milliseconds(*number));
  } else if (name == "level") {
    query.least_level = rank_of_level(value);
    if (query.least_level == kBuildLogLevels.size()) {
      return fail(Code::kInvalid, "must be debug, info, warn or error");
    }
  } else if (name == "direction") {
    query.backward = value == "backward";
    if (!query.backward && value != "forward") {
      return fail(Code::kInvalid, "must be forward or backward");
    }
  } else if (name != "source") {  // Both of E2B's sources are the one log here.
    return fail(Code::kInvalid, "there is no such parameter");
  }
  return {};
}

}  // namespace

Result<LogQuery> read_log_query(const net::RequestHead& request) {
  LogQuery query;
  for (const auto& [name, value] : request.query()) {
    if (auto read = read_log_parameter(query, name, value); !read) {
      return read.error().within(quote(name));
    }
  }
  return query;
}

JsonArray select_entries(const BuildLog& log, const LogQuery& query) {
  const std::vector<std::string>& all = log.entries();
  // A client that follows a long log should not pay for what it has seen.
  const bool filters = query.least_level > 0 || query.cursor;
  size_t to_skip = filters ? query.offset : 0;
  JsonArray chosen;
  for (size_t at = filters ? 0 : query.offset; at < all.size() && chosen.size() < query.limit;
       ++at) {
    Result<Json> entry = parse_json(all[query.backward ? all.size() - 1 - at : at]);
    if (!entry || rank_of_level(JsonView(*entry)["level"].text()) < query.least_level) continue;
    const auto time = std::chrono::floor<std::chrono::milliseconds>(
        time_of(JsonView(*entry)["timestamp"]).value_or(Time()));
    if (query.cursor && (query.backward ? time > *query.cursor : time < *query.cursor)) continue;
    if (to_skip == 0) chosen.push_back(std::move(*entry));
    if (to_skip > 0) --to_skip;
  }
  return chosen;
}

}  // namespace sandbar::manager

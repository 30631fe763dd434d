#include <unistd.h>

#include "base/log_file.h"
#include "cli/front.h"
#include "objects/quantity.h"

namespace sandbar::cli {
namespace {

// With a port and 20 characters of our own, an id must fit a DNS label.
constexpr size_t kLongestIdPrefix = 37;

Result<> set_id_prefix(std::string& prefix, std::string_view text) {
  if (text.size() > kLongestIdPrefix || text.starts_with('-') ||
      text.find("--") != std::string_view::npos ||
      text.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789-") != std::string_view::npos) {
    return fail(Code::kInvalid,
                "must be up to {} lower-case letters, digits and single dashes, with no dash first",
                kLongestIdPrefix);
  }
  prefix = text;
  return {};
}

Result<> set_seconds(Duration& value, std::string_view text) {
  const int32_t seconds = parse_number<int32_t>(text).value_or(0);
  if (seconds < 1)
    return fail(Code::kInvalid, "{} is not a positive count of seconds", quote(text));
  value = std::chrono::seconds(seconds);
  return {};
}

Result<> set_volume_size(std::string& size, std::string_view text) {
  TRY_ASSIGN(const int64_t bytes, quantity_units(Json(text)));
  if (bytes == 0) return fail(Code::kInvalid, "must be more than 0");
  size = text;
  return {};
}

Result<> set_access_mode(std::string& mode, std::string_view text) {
  if (text != "ReadWriteMany" && text != "ReadWriteOnce") {
    return fail(Code::kInvalid, "must be ReadWriteMany or ReadWriteOnce");
  }
  mode = text;
  return {};
}

Result<> open_audit_log(FrontOptions& options, std::string_view path) {
  if (path == "-") {
    options.audit = std::bind_front(write_all, STDERR_FILENO);
  } else if (!path.empty()) {
    TRY_ASSIGN(options.audit, log::open_appender(path, {.most_days = 0}));
  }
  return {};
}

Flag positive_flag(std::string names, const std::string& help, size_t& value) {
  Flag made = flag(std::move(names), help, value);
  made.set = [set = made.set, &value](std::string_view text) -> Result<> {
    TRY(set(text));
    if (value == 0) return fail(Code::kInvalid, "must be at least 1");
    return {};
  };
  return made;
}

}  // namespace

std::vector<Flag> api_flags(FrontOptions& options) {
  manager::Options& api = options.api;
  return {
      flag("--dashboard", "Serve the dashboard at /ui", options.serves_dashboard),
      flag("--e2b-enable-auth", "Ask for an API key", api.check_keys),
      flag("--e2b-domain", "The domain told to clients, instead of the one they asked at",
           api.domain),
      {"--e2b-max-timeout", "The longest timeout of a sandbox, in seconds (2592000)",
       std::bind_front(set_seconds, std::ref(api.longest_timeout))},
      {"--e2b-min-resume-timeout",
       "The least timeout that OpenKruise's resume gives, in seconds (300)",
       std::bind_front(set_seconds, std::ref(api.shortest_resume))},
      {"--short-sandbox-id-prefix", "What new sandboxes' ids begin with",
       std::bind_front(set_id_prefix, std::ref(api.id_prefix))},
      flag("--kruise-compat", "Answer as OpenKruise does outside /kruise/api too",
           api.kruise_everywhere),
      flag("--team-pool-size", "Sandboxes of a pooled public template kept warm for each team",
           api.team_pool_size),
      flag("--volume-storage-class", "Of E2B volumes on a cluster, if not the default one",
           api.volumes.storage_class),
      {"--volume-size", "What each E2B volume's claim asks for (10Gi)",
       std::bind_front(set_volume_size, std::ref(api.volumes.size))},
      {"--volume-access-mode", "Its access mode: ReadWriteMany, or on one node ReadWriteOnce",
       std::bind_front(set_access_mode, std::ref(api.volumes.access_mode))},
  };
}

std::vector<Flag> gateway_flags(FrontOptions& options) {
  gateway::Limits& limits = options.limits;
  return {
      positive_flag("--max-requests", "Requests for sandboxes under way", limits.requests),
      positive_flag("--max-connections", "Connections to sandboxes in use", limits.connections),
      positive_flag("--max-pending-requests", "Requests that wait for a connection",
                    limits.pending),
      flag("--max-retries", "Requests that wait for a second connection", limits.retries),
      {"--audit-log",
       "Record who made, reached and removed what in this file; - for standard error",
       std::bind_front(open_audit_log, std::ref(options))},
  };
}

}  // namespace sandbar::cli

#include "cli/logging.h"

#include <algorithm>
#include <array>

#include "base/log.h"
#include "base/text.h"

namespace sandbar::cli {
namespace {

Result<> set_log_level(std::string_view name) {
  constexpr std::array<std::string_view, 4> kLevels{"debug", "info", "warn", "error"};
  const auto* level = std::ranges::find(kLevels, name);
  if (level == kLevels.end()) {
    return fail(Code::kInvalid, "{} is not one of debug, info, warn, error", quote(name));
  }
  log::set_level(static_cast<log::Level>(level - kLevels.begin()));
  return {};
}

// A number asks for detail from `debug_from` on.
auto verbosity_setter(int debug_from) {
  return [debug_from](std::string_view text) {
    const auto number = parse_number<int>(text);
    if (number) return set_log_level(*number >= debug_from ? "debug" : "info");
    return set_log_level(text == "panic" ? "error" : text);
  };
}

Result<> set_log_format(std::string_view name) {
  if (name == "json") log::use_json();
  if (name == "json" || name == "text" || name == "console") return {};
  return fail(Code::kInvalid, "{} is neither text nor json", quote(name));
}

}  // namespace

std::vector<Flag> log_flags(LogOptions& options) {
  return {{"--log-level", "Least level to log: debug, info, warn or error (info)", set_log_level},
          {"--log-format,--zap-encoder", "text or json (text)", set_log_format},
          {"--zap-log-level", "", verbosity_setter(1)},
          {"-v,--v", "", verbosity_setter(6)},
          flag("--enable-file-log", "Also log to a file", options.to_file),
          flag("--log-file-path", "That file", options.file),
          flag("--log-max-size", "Its size in MiB before it is rotated",
               options.rotation.most_mebibytes),
          flag("--log-max-backups", "Rotated files to keep", options.rotation.most_backups),
          flag("--log-max-age", "Days to keep them", options.rotation.most_days)};
}

Result<> start_logging(const LogOptions& options) {
  return options.to_file ? log::copy_to_file(options.file, options.rotation) : Result<>();
}

}  // namespace sandbar::cli

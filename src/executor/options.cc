#include "executor/options.h"

#include <algorithm>
#include <array>

namespace sandbar::executor {
namespace {

Result<> read_value(std::string_view text, std::string& value) {
  value = text;
  return {};
}

Result<> read_value(std::string_view text, size_t& value) {
  const auto number = parse_number<uint32_t>(text);
  if (!number) return fail(Code::kInvalid, "{} is not a count", quote(text));
  value = *number;
  return {};
}

Result<> read_value(std::string_view text, bool& value) {
  const std::string word = to_lower(text);
  value = word == "true" || word == "t" || word == "1";
  if (value || word == "false" || word == "f" || word == "0") return {};
  return fail(Code::kInvalid, "{} is neither true nor false", quote(text));
}

Result<> read_value(std::string_view text, net::Address& value) {
  const std::string_view every_address = text.starts_with(':') ? "0.0.0.0" : "";
  TRY_ASSIGN(value, net::Address::parse(fmt::format("{}{}", every_address, text)));
  return {};
}

template <auto Field>
Result<> into(Options& options, std::string_view text) {
  return read_value(text, options.*Field);
}

template <auto Field>
Result<> into_rotation(Options& options, std::string_view text) {
  return read_value(text, options.rotation.*Field);
}

struct ExecutorFlag {
  std::string_view name;
  std::string_view value;  // Empty for a switch.
  std::string_view variable;
  Result<> (*set)(Options&, std::string_view);
};

constexpr std::array<ExecutorFlag, 10> kFlags{{
    {"data-dir", "DIR", "DATA_DIR", into<&Options::data_dir>},
    {"listen-addr", "HOST:PORT", "LISTEN_ADDR", into<&Options::listen>},
    {"enable-sidecar-mode", "", "ENABLE_SIDECAR_MODE", into<&Options::sidecar>},
    {"main-container-name", "NAME", "MAIN_CONTAINER_NAME", into<&Options::main_container>},
    {"cri-socket", "PATH", "CRI_SOCKET", into<&Options::cri_socket>},
    {"log-dir", "DIR", "", into<&Options::log_dir>},
    {"log-max-size", "MIB", "", into_rotation<&log::Rotation::most_mebibytes>},
    {"log-max-backups", "COUNT", "", into_rotation<&log::Rotation::most_backups>},
    {"log-max-age", "DAYS", "", into_rotation<&log::Rotation::most_days>},
    {"v", "LEVEL", "", into<&Options::verbosity>},
}};

Result<> read_flags(std::span<const std::string> words, Options& options) {
  for (auto word = words.begin(); word != words.end(); ++word) {
    const size_t dashes = word->starts_with("--") ? 2 : static_cast<size_t>(word->starts_with('-'));
    auto [name, value] = cut(std::string_view(*word).substr(dashes), '=');
    options.help = name == "help" || name == "h";
    if (options.help) return {};
    const auto* flag = std::ranges::find(kFlags, name, &ExecutorFlag::name);
    if (dashes == 0 || flag == kFlags.end()) {
      return fail(Code::kInvalid, "unknown option {}", quote(*word));
    }
    if (word->find('=') == std::string::npos) {
      if (!flag->value.empty() && ++word == words.end()) {
        return fail(Code::kInvalid, "--{} needs a value", name);
      }
      value = flag->value.empty() ? "true" : std::string_view(*word);
    }
    if (auto set = flag->set(options, value); !set) {
      return set.error().within(fmt::format("--{}", name));
    }
  }
  return {};
}

}  // namespace

Result<Options> parse_options(std::span<const std::string> words, const StringMap& environment) {
  Options options;
  for (const ExecutorFlag& flag : kFlags) {
    const auto given = environment.find(flag.variable);
    if (flag.variable.empty() || given == environment.end() || given->second.empty()) continue;
    if (auto set = flag.set(options, given->second); !set) return set.error().within(flag.variable);
  }
  TRY(read_flags(words, options));
  if (options.data_dir.empty() || options.main_container.empty()) {
    return fail(Code::kInvalid, "--data-dir and --main-container-name cannot be empty");
  }
  if (options.sidecar && !options.cri_socket.empty()) {
    return fail(
        Code::kInvalid,
        "give --enable-sidecar-mode or --cri-socket, not both: the processes that the first "
        "shares would let a workload reach the socket");
  }
  constexpr std::string_view kScheme = "unix://";
  if (options.cri_socket.starts_with(kScheme)) options.cri_socket.erase(0, kScheme.size());
  return options;
}

std::string usage() {
  std::string text = "usage: sandbar-task-executor [OPTIONS...]\n";
  for (const ExecutorFlag& flag : kFlags) {
    const std::string line =
        fmt::format("--{:<28}{}", fmt::format("{} {}", flag.name, flag.value), flag.variable);
    text += fmt::format("  {}\n", trim(line));
  }
  return text;
}

}  // namespace sandbar::executor

#include "agent/options.h"

#include "base/state_protocol.h"
#include "base/text.h"

// Parsed by hand: CLI11 would bring iostreams and locales into every sandbox.
namespace sandbar::agent {
namespace {

Result<> set_option(Options& options, std::string_view name, std::string_view value) {
  if (name == "--user") {
    options.user = value;
  } else if (name == "--workdir") {
    options.workdir = value;
  } else if (name == "--identity") {
    if (value.empty()) return fail(Code::kInvalid, "--identity needs a hostname");
    options.identity = value;
  } else if (name == "--install") {
    if (value.empty()) return fail(Code::kInvalid, "--install needs a folder");
    options.install = value;
  } else if (name == "--listen") {
    TRY_ASSIGN(options.listen, net::Address::parse(value));
  } else {
    options.listen_fd = parse_number<int>(value);
    if (options.listen_fd.value_or(-1) < 3) {
      return fail(Code::kInvalid, "--listen-fd takes a descriptor above 2, not {}", quote(value));
    }
  }
  return {};
}

}  // namespace

Result<Options> parse_options(std::span<const std::string> words) {
  Options options;
  bool has_address = false;
  for (auto word = words.begin(); word != words.end(); ++word) {
    if (*word == "--") {
      options.command.assign(word + 1, words.end());
      break;
    }
    const auto [name, value] = cut(*word, '=');
    has_address = has_address || name == "--listen";
    if (*word == "--help" || *word == "-h") {
      options.help = true;
    } else if (*word == "--mux-stdio") {
      options.mux_stdio = true;
    } else if (*word == "--daemon") {
      options.daemon = true;
    } else if (*word == "--pause") {
      options.pause = true;
    } else if (*word == state_protocol::kUnlessFrozenOption) {
      options.unless_frozen = true;
    } else if (*word == "--relay") {
      options.relay = true;
    } else if (name != "--install" && name != "--identity" && name != "--user" &&
               name != "--workdir" && name != "--listen" && name != "--listen-fd") {
      return fail(Code::kInvalid, "unknown option {}", quote(*word));
    } else if (name.size() < word->size()) {
      TRY(set_option(options, name, value));
    } else if (++word != words.end()) {
      TRY(set_option(options, name, *word));
    } else {
      return fail(Code::kInvalid, "{} needs a value", name);
    }
  }
  if (has_address && options.listen_fd) {
    return fail(Code::kInvalid, "give --listen or --listen-fd, not both");
  }
  if (options.relay && options.command.empty())
    return fail(Code::kInvalid, "--relay needs a command");
  if (options.unless_frozen && options.command.empty()) {
    return fail(Code::kInvalid, "{} needs a command", state_protocol::kUnlessFrozenOption);
  }
  if (options.daemon && options.mux_stdio) {
    return fail(Code::kInvalid, "a daemon has no standard streams for --mux-stdio");
  }
  return options;
}

}  // namespace sandbar::agent

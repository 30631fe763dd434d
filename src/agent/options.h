#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/envd.h"
#include "base/error.h"
#include "net/stream.h"

namespace sandbar::agent {

inline constexpr std::string_view kUsage =
    "usage: sandbar-agent [--listen-fd N | --listen HOST:PORT] [--mux-stdio]\n"
    "                     [--user NAME|UID[:GID]] [--workdir DIR] [-- COMMAND...]\n"
    "       sandbar-agent --daemon [OPTIONS...] [-- HOOK...]\n"
    "       sandbar-agent --install DIR | --pause | --identity HOSTNAME | --relay -- COMMAND...\n"
    "       sandbar-agent --unless-frozen -- PROBE...\n";

struct Options {
  bool help = false;
  bool daemon = false;
  bool pause = false;
  bool unless_frozen = false;
  bool relay = false;
  std::string identity;
  std::string install;
  std::optional<int> listen_fd;
  net::Address listen{"0.0.0.0", envd::kPort};
  bool mux_stdio = false;
  std::string user;
  std::string workdir;
  std::vector<std::string> command;
};

// `words` is the command line without the program's name.
Result<Options> parse_options(std::span<const std::string> words);

}  // namespace sandbar::agent

#pragma once

#include <span>
#include <string>

#include "base/log_file.h"
#include "base/task_protocol.h"
#include "base/text.h"
#include "net/stream.h"

namespace sandbar::executor {

struct Options {
  bool help = false;
  std::string data_dir{task_protocol::kDataFolder};
  net::Address listen{"0.0.0.0", task_protocol::kPort};
  bool sidecar = false;
  std::string main_container = "main";
  std::string cri_socket;
  std::string log_dir;
  log::Rotation rotation{.most_days = 7};
  size_t verbosity = 0;
};

// Flags are written as Go's are, with one dash or two, and they beat the environment.
Result<Options> parse_options(std::span<const std::string> words, const StringMap& environment);
std::string usage();

}  // namespace sandbar::executor

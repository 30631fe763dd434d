#pragma once

#include <optional>
#include <string>
#include <vector>

#include "cli/commands.h"
#include "cli/controller.h"
#include "cli/data_dir.h"
#include "cli/front.h"

// `sandbar serve`: every role in one process, on one thread.
namespace sandbar::cli {

struct ServeOptions {
  std::string listen{kDefaultAddress};
  std::string data_dir{kDefaultDataDir};
  ControllerOptions controller;
  FrontOptions front;
  // For the embedded node alone.
  std::optional<int> pool;
  std::vector<std::string> allow;
  std::string runtime;
  std::string disk_reserve = "1Gi";
};

Result<> serve_embedded(const ServeOptions& options, const net::Address& address);

// The one given, else the data folder's, which is made the first time.
Result<std::string> admin_key_of(const ServeOptions& options, const DataDir& data_dir,
                                 Executor& executor);

// Opens `front` to clients, and prints the `export` lines.
Result<std::unique_ptr<net::HttpServer>> open_front(net::Loop& loop, Front& front, Fd listener,
                                                    std::string_view key);

}  // namespace sandbar::cli

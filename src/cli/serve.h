#pragma once

#include <optional>
#include <string>
#include <vector>

#include "cli/commands.h"
#include "cli/controller.h"
#include "cli/data_dir.h"
#include "cli/front.h"
#include "cli/serve_ports.h"
#include "node/images/image_options.h"

// `sandbar serve`: every role in one process, on one thread.
namespace sandbar::cli {

struct ServeOptions {
  std::string listen{kDefaultAddress};
  std::string data_dir = default_data_dir();
  ControllerOptions controller;
  FrontOptions front;
  ServeTls tls;
  // For the embedded node alone.
  std::optional<int> pool;
  std::optional<int> interpreter_pool;
  node::ImageOptions images;
  bool has_image_flags = false;
  std::vector<std::string> allow;
  std::string runtime;
  std::string gvisor_platform;
  std::string criu;
  std::string disk_reserve = "1Gi";
};

Result<> serve_embedded(const ServeOptions& options, const net::Address& address);

// The one given, else the data folder's, which is made the first time.
Result<std::string> admin_key_of(const ServeOptions& options, const DataDir& data_dir,
                                 Executor& executor);

}  // namespace sandbar::cli

#pragma once

#include <string>
#include <vector>

#include "cli/command.h"
#include "plan/egress.h"

namespace sandbar::cli {

struct EgressOptions {
  plan::EgressSite site;
  bool network_policies = false;          // On a cluster alone.
  std::vector<std::string> name_servers;  // Embedded alone.
};

// All write to `options`, which must outlive them.
std::vector<Flag> egress_flags(EgressOptions& options);
Flag name_server_flag(EgressOptions& options);

// Refuses what would have no effect on a cluster.
Result<> check_for_cluster(const EgressOptions& options);

}  // namespace sandbar::cli

#pragma once

#include <optional>
#include <string>

#include "net/loop.h"
#include "store/kube/config.h"

namespace sandbar::kube {

struct ExecCredential {
  std::string token;
  net::TlsIdentity identity;
  std::optional<Time> expires;
};

// Runs the plugin without a terminal. Past its time limit or 1 MiB of output, or when the task is
// cancelled, it is killed with its process group. An error never holds what it printed as output.
Task<Result<ExecCredential>> run_plugin(net::Loop& loop, const ExecPlugin& plugin);

}  // namespace sandbar::kube

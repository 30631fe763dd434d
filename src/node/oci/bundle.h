#pragma once

#include <string>
#include <vector>

#include "base/file.h"
#include "node/launcher/requests.h"
#include "node/spec/users.h"

namespace sandbar::node::oci {

// The name of the agent's copy in a memory image. A restored process must find the same bytes.
inline constexpr const char* kSavedAgent = "sandbar-agent";

// Builds the container's root as the native launcher does, and leaves the calling process in the
// pod's network, and in a copy of the host's mounts that has the bundle. No runtime can change a
// cgroup there.
Result<> enter_bundle(const RunRequest& request, int home);

// Looks the process's user up in the bundle's root.
Result<Account> account_in_bundle(const ProcessSpec& process);

// The runtime's command line for these words. It writes its errors to `log`.
std::vector<std::string> runtime_command(const RuntimeSpec& runtime, const Path& log,
                                         const std::vector<std::string>& words);
// Those errors, or nothing if there were none.
std::string logged_errors(const Path& log);

}  // namespace sandbar::node::oci

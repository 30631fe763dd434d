#pragma once

#include <string>
#include <vector>

#include "base/file.h"
#include "node/launcher/requests.h"

// Runs a runtime's program, with none of our variables or signal settings.
namespace sandbar::node::oci {

// `fds` become its descriptors, from 0 up.
Result<pid_t> start_command(std::vector<std::string> command, const std::vector<int>& fds);

// Waits for it, and gives the status that a shell would.
int32_t wait_for_command(pid_t pid);

// Runs it to its end, and gives the first 64 KiB that it printed. Past `limit` it is killed.
Result<Outcome> run_command(std::vector<std::string> command, Duration limit = 10min);

}  // namespace sandbar::node::oci

#pragma once

#include <string>
#include <vector>

#include "base/error.h"

// What a host cannot do from outside a gVisor sandbox.
namespace sandbar::agent {

// Becomes `command`, beside a child that serves nothing but the mux, on what were the standard
// input and output. Returns only why it could not.
Error run_beside_relay(std::vector<std::string> command);

// In a restored sandbox: sets the hostname, and leaves this process's variables for the agent.
Result<> announce_identity(const std::string& hostname);

}  // namespace sandbar::agent

#pragma once

#include <functional>
#include <string>
#include <vector>

#include "base/file.h"

// How the agent gets into a container that a kubelet runs.
namespace sandbar::agent {

// Copies this program into `folder`, for any user to run.
Result<> install_in(const Path& folder);

// Runs `serve` in a daemon, which shares no session, parent or standard stream with this process.
// Returns once `serve` has called the function that it is given, or with its failure.
Result<> start_daemon(const std::function<Result<>(const std::function<void()>& ready)>& serve);

// Replaces this process with `command`, and so returns only why it could not.
Error become_command(std::vector<std::string> command);

}  // namespace sandbar::agent

#pragma once

#include <csignal>
#include <string>
#include <vector>

#include "base/file.h"
#include "node/launcher/requests.h"

// What a child of the launcher does. It cannot go back from either, and must exit if they return.
namespace sandbar::node {

// Becomes the container's first process. Of its descriptors only `reply` stays open until exec.
Result<Outcome> become_container(RunRequest request, const std::string& seccomp, int home, int log,
                                 int reply);

// Runs a command inside a container, and kills it if the other end of `reply` closes.
Result<Outcome> run_in_container(ExecRequest request, const std::string& seccomp, int container,
                                 int reply);

std::vector<std::string> folders_of(const std::vector<Cgroup>& cgroups);

// The status that a shell would give.
int32_t exit_status(const siginfo_t& ended);

}  // namespace sandbar::node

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

// Steps that an OCI runtime's shim takes too.
Result<> join_cgroups(const std::vector<std::string>& cgroups);
Result<> send_output_to(int pipe);
// Made before the agent runs, so that a connection waits for it and is never refused.
Result<Fd> make_agent_listener();
// `command`, and what tells the agent the container's user, folder and command.
std::vector<std::string> agent_command(std::vector<std::string> command,
                                       const ProcessSpec& process);
// Waits for a child, and kills it if the other end of `reply` closes.
Result<Outcome> watch_command(pid_t pid, int output, int reply);

std::vector<std::string> folders_of(const std::vector<Cgroup>& cgroups);

// The status that a shell would give.
int32_t exit_status(const siginfo_t& ended);

}  // namespace sandbar::node

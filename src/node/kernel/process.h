#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "base/file.h"
#include "base/spawn.h"
#include "base/times.h"

namespace sandbar::node {

struct ProcessFacts {
  pid_t parent = 0;
  int64_t start_ticks = 0;  // With the boot's id, tells a process from a later one of its pid.
};

Result<ProcessFacts> parse_process_stat(std::string_view stat);
Result<ProcessFacts> process_facts(pid_t pid);
const std::string& boot_id();

Result<Fd> open_process(pid_t pid);
// False once the process has been reaped.
bool send_signal(int pidfd, int signal);
bool has_exited(int pidfd);

// fork(), into new namespaces and into a cgroup v2 folder (-1 for none).
Result<pid_t> fork_into(uint64_t namespaces, int cgroup);
// Likewise, into the pid namespace of the process that `pidfd` names.
Result<pid_t> fork_beside(int pidfd, int cgroup);
// Keeps the standard three as well.
void close_all_but(std::vector<int> kept);

Result<Path> find_tool(const std::string& name);
// Runs a program of the system to its end. An exit status above `worst` fails, with its output.
Result<> run_tool(std::vector<std::string> command, int worst = 0);

// Runs `program` in a session of its own, with none of our descriptors or signal settings
// but `fds`, from 3 up.
Result<pid_t> spawn_detached(const Path& program, const std::vector<std::string>& command,
                             std::vector<int> fds, bool with_variables);

// Blocks until `done`, for what the kernel gives no event for. False if `limit` passes first.
bool wait_until(Duration limit, const std::function<bool()>& done);
// flock(), waiting at most `limit`.
Result<Fd> lock_file(const Path& path, int flags, int operation, Duration limit);

// An unnamed file that holds `bytes`, and that nobody can change.
Result<Fd> sealed_file(const char* name, std::string_view bytes);

// Runs `work` in a network namespace, given by its own descriptor or a pidfd. -1 is a new
// namespace. Without root it runs on another thread, while this one waits.
Result<Fd> in_network(int network, const std::function<Result<Fd>()>& work);

}  // namespace sandbar::node

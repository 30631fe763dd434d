#pragma once

#include <string>
#include <vector>

#include "cli/command.h"

// What each command of `sandbar` takes. All write to standard output, and return what went wrong.
namespace sandbar::cli {

inline constexpr std::string_view kDefaultAddress = "127.0.0.1:7788";

Command serve_command();
Command controller_command();
Command mounter_command();
Command crds_command();
Command doctor_command();
Command rollout_command();
std::vector<Command> key_commands();
std::vector<Command> batch_commands();
std::vector<Command> object_commands();

Result<> reset(const std::string& data_dir);

// Through the server unless `data_dir` is given.
Result<> import_image(const std::string& name, const std::string& archive,
                      const std::string& data_dir);

// Those on one sandbox, in sandboxes/.
std::vector<Command> program_commands();
std::vector<Command> lifecycle_commands();
Command copy_command();
Command port_forward_command();
Command logs_command();
Command describe_command();

Command mcp_command();
std::vector<Command> completion_commands();

// In the order of --help.
std::vector<Command> all_commands();
// For the first word of commands such as "key list". Empty where only one command has it.
std::string_view summary_of_group(std::string_view word);

}  // namespace sandbar::cli

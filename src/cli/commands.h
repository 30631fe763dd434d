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
std::vector<Command> batch_commands(std::vector<std::string> after_dashes);

Result<> reset(const std::string& data_dir);

// Through the server unless `data_dir` is given.
Result<> import_image(const std::string& name, const std::string& archive,
                      const std::string& data_dir);

struct ObjectOptions {
  std::string kind;
  std::vector<std::string> names;
  std::vector<std::string> files;
  bool recursive = false;
  std::string ns;
  bool all_namespaces = false;
  std::string selector;
  std::string output;
  bool watch = false;
};
Result<> apply(const ObjectOptions& options);
Result<> get(const ObjectOptions& options);
Result<> remove(const ObjectOptions& options);

}  // namespace sandbar::cli

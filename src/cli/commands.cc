#include "cli/commands.h"

#include "cli/front.h"
#include "cli/images.h"

namespace sandbar::cli {
namespace {

std::vector<Command> folder_commands() {
  struct Options {
    std::string data_dir;
    std::string image;
    std::string archive;
  };
  const auto options = std::make_shared<Options>();
  return {
      {"image import",
       "Import an OCI or docker archive",
       {required(flag("name", "The name by which pods ask for it", options->image)),
        required(flag("archive", "The archive's path", options->archive)),
        flag("--data-dir", "Write into this folder, instead of through the server at E2B_API_URL",
             options->data_dir)},
       [options] { return import_image(options->image, options->archive, options->data_dir); }},
      {"reset",
       "End a data folder's sandboxes, and undo all that was made for them",
       {required(flag("--data-dir", "The folder; its server must be stopped", options->data_dir))},
       [options] { return reset(options->data_dir); }}};
}

}  // namespace

std::vector<Command> all_commands() {
  const std::vector<std::vector<Command>> groups{
      {serve_command(), doctor_command()},
      program_commands(),
      lifecycle_commands(),
      {copy_command(), port_forward_command(), logs_command(), describe_command()},
      object_commands(),
      {rollout_command()},
      batch_commands(),
      key_commands(),
      image_commands(),
      folder_commands(),
      {mcp_command(), controller_command()},
      front_commands(),
      {mounter_command(), crds_command()},
      completion_commands()};
  std::vector<Command> all;
  for (const auto& group : groups) all.insert(all.end(), group.begin(), group.end());
  for (const auto& [alias, name] : {std::pair("ps", "ls"), std::pair("rm", "kill")}) {
    Command same = *std::ranges::find(all, name, &Command::name);
    same.name = alias;
    same.summary.clear();
    all.push_back(std::move(same));
  }
  return all;
}

std::string_view summary_of_group(std::string_view word) {
  if (word == "batch") return "Run many commands, each in a sandbox of its own";
  if (word == "image") return "Manage images";
  if (word == "key") return "Manage API keys";
  return {};
}

}  // namespace sandbar::cli

#include <CLI/CLI.hpp>
#include <functional>

#include "base/text.h"
#include "cli/commands.h"
#include "cli/front.h"
#include "cli/images.h"
#include "node/node.h"

namespace sandbar::cli {
namespace {

struct Invocation {
  std::function<Result<>()> command;
  ObjectOptions objects;
  std::string data_dir;
  std::string image;
  std::string archive;
};

CLI::App* add_command(CLI::App& parent, Invocation& call, const std::string& name,
                      const std::string& summary, const std::function<Result<>()>& command) {
  return parent.add_subcommand(name, summary)->callback([&call, command] {
    call.command = command;
  });
}

void add_flag(CLI::App& command, const Flag& flag) {
  const auto set = [flag](const std::vector<std::string>& values) {
    for (const std::string& value : values) {
      if (auto done = flag.set(value); !done) {
        throw CLI::ValidationError(flag.names, done.error().message);
      }
    }
    return true;
  };
  CLI::Option* option = command.add_option(flag.names, set, flag.help);
  option->multi_option_policy(CLI::MultiOptionPolicy::TakeAll);
  if (flag.takes == Flag::Takes::kSwitch) option->expected(0);
  if (flag.takes == Flag::Takes::kValues && !flag.names.starts_with('-')) {
    option->expected(0, -1)->allow_extra_args();
  }
  if (!flag.variable.empty()) option->envname(flag.variable);
  if (flag.help.empty()) option->group("");
}

void add(CLI::App& app, Invocation& call, const Command& command) {
  CLI::App* parent = &app;
  auto [word, last] = cut(command.name, ' ');
  if (!last.empty()) {
    const std::string group(word);
    const auto present = app.get_subcommands([&](CLI::App* one) { return one->check_name(group); });
    parent = present.empty() ? app.add_subcommand(group, command.summary) : present.front();
    parent->require_subcommand();
    word = last;
  }
  CLI::App* added = add_command(*parent, call, std::string(word), command.summary, command.run);
  for (const Flag& flag : command.flags) add_flag(*added, flag);
}

void add_object_commands(CLI::App& app, Invocation& call) {
  ObjectOptions& options = call.objects;
  CLI::App* applying = add_command(app, call, "apply", "Create or update objects from manifests",
                                   [&] { return apply(options); });
  CLI::App* getting = add_command(app, call, "get", "Show objects", [&] { return get(options); });
  CLI::App* deleting =
      add_command(app, call, "delete", "Delete objects", [&] { return remove(options); });
  for (CLI::App* command : {applying, getting, deleting}) {
    command->add_option("-n,--namespace", options.ns, "Namespace (default)");
    command->footer("The server is at E2B_API_URL, and its admin key is in E2B_API_KEY.");
  }
  for (CLI::App* command : {applying, deleting}) {
    command
        ->add_option("-f,--filename", options.files,
                     "A YAML or JSON file, a folder, or - for stdin")
        ->allow_extra_args(false)
        ->delimiter(',')
        ->required(command == applying);
    command->add_flag("-R,--recursive", options.recursive, "Read the folders inside folders too");
  }
  for (CLI::App* command : {getting, deleting}) {
    command->add_option("kind", options.kind, "A name, a short name or plural.group")
        ->required(command == getting);
    command->add_option("names", options.names, "Names of objects");
    command->add_option("-l,--selector", options.selector, "Label selector, such as a=b,c!=d");
  }
  getting->add_flag("-A,--all-namespaces", options.all_namespaces, "Look in every namespace");
  getting->add_option("-o,--output", options.output, "Output format")
      ->check(CLI::IsMember({"json", "yaml", "wide", "name"}));
  getting->add_flag("-w,--watch", options.watch, "Go on showing changes");
}

void add_folder_commands(CLI::App& app, Invocation& call) {
  add_command(app, call, "reset",
              "End a data folder's sandboxes, and undo all that was made for them",
              [&] { return reset(call.data_dir); })
      ->add_option("--data-dir", call.data_dir, "The folder; its server must be stopped")
      ->required();

  CLI::App* image = app.add_subcommand("image", "Manage images")->require_subcommand();
  CLI::App* importing = add_command(*image, call, "import", "Import an OCI or docker archive", [&] {
    return import_image(call.image, call.archive, call.data_dir);
  });
  importing->add_option("name", call.image, "The name by which pods ask for it")->required();
  importing->add_option("archive", call.archive, "The archive's path")->required();
  importing->add_option("--data-dir", call.data_dir,
                        "Write into this folder, instead of through the server at E2B_API_URL");
}

// Last first, as CLI11 takes them. It would give "--flag=" the next word as its value.
std::vector<std::string> words_for_parser(int argc, char** argv) {
  std::vector<std::string> words;
  for (int index = argc - 1; index > 0; --index) {
    std::string_view word = argv[index];
    if (word.starts_with("--") && word.find('=') == word.size() - 1) {
      words.emplace_back();
      word.remove_suffix(1);
    }
    words.emplace_back(word);
  }
  return words;
}

int run_command_line(int argc, char** argv) {
  CLI::App app("Sandbar hands AI agents isolated Linux sandboxes.", "sandbar");
  app.set_version_flag("--version", fmt::format("sandbar {}", kVersion));
  app.require_subcommand(0, 1);
  Invocation call;
  add(app, call, serve_command());
  add_object_commands(app, call);
  add_folder_commands(app, call);
  for (const Command& command : image_commands()) add(app, call, command);
  add(app, call, controller_command());
  for (const Command& command : front_commands()) add(app, call, command);
  add(app, call, mounter_command());
  add(app, call, crds_command());
  add(app, call, doctor_command());
  add(app, call, rollout_command());
  for (const Command& command : key_commands()) add(app, call, command);
  // CLI11 would read a word in brackets as a list, so it never sees a task's command.
  std::vector<std::string> after_dashes;
  if (argc > 1 && std::string_view(argv[1]) == "batch") {
    char** dashes = std::find(argv, argv + argc, std::string_view("--"));
    if (dashes != argv + argc) after_dashes.assign(dashes + 1, argv + argc);
    argc = static_cast<int>(dashes - argv);
  }
  for (const Command& command : batch_commands(after_dashes)) add(app, call, command);
  try {
    app.parse(words_for_parser(argc, argv));
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : 2;
  }
  if (!call.command) {
    std::cerr << app.help();
    return 2;
  }
  const Result<> outcome = call.command();
  if (!outcome) std::cerr << "sandbar: " << outcome.error().message << '\n';
  return outcome ? 0 : 1;
}

}  // namespace
}  // namespace sandbar::cli

int main(int argc, char** argv) {
  try {
    if (argc > 1 && std::string_view(argv[1]) == "launcher") {
      return sandbar::node::launcher_main(argc, argv);
    }
    if (argc > 1 && std::string_view(argv[1]) == "uplink") return sandbar::node::uplink_main();
    return sandbar::cli::run_command_line(argc, argv);
  } catch (const std::exception& error) {
    std::cerr << "sandbar: " << error.what() << '\n';
    return 1;
  }
}

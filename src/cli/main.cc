#include <fcntl.h>
#include <unistd.h>

#include <CLI/CLI.hpp>
#include <ranges>

#include "base/text.h"
#include "cli/command_line.h"
#include "cli/commands.h"
#include "node/node.h"

namespace sandbar::cli {
namespace {

// As docker's: a command that passes on a program's exit code keeps this one for its own failures.
constexpr int kOwnFailure = 125;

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
  if (flag.takes == Flag::Takes::kValues && flag.positional()) {
    option->expected(0, -1)->allow_extra_args();
  }
  if (flag.required) option->required();
  if (!flag.choices.empty()) option->check(CLI::IsMember(flag.choices));
  if (!flag.variable.empty()) option->envname(flag.variable);
  if (flag.help.empty()) option->group("");
}

void add(CLI::App& app, const Command& command, const Command*& chosen) {
  CLI::App* parent = &app;
  auto [word, last] = cut(command.name, ' ');
  if (!last.empty()) {
    const std::string group(word);
    const auto present = app.get_subcommands([&](CLI::App* one) { return one->check_name(group); });
    std::string summary(summary_of_group(group));
    if (summary.empty()) summary = command.summary;
    parent = present.empty() ? app.add_subcommand(group, summary) : present.front();
    parent->require_subcommand();
    word = last;
  }
  CLI::App* added = parent->add_subcommand(std::string(word), command.summary);
  added->callback([&] { chosen = &command; });
  if (command.summary.empty()) added->group("");
  for (const Flag& flag : command.flags) add_flag(*added, flag);
}

// Last first, as CLI11 takes them. It would give "--flag=" the next word as its value.
std::vector<std::string> words_for_parser(const std::vector<std::string>& given) {
  std::vector<std::string> words;
  for (std::string_view word : std::views::reverse(given)) {
    if (word.starts_with("--") && word.find('=') == word.size() - 1) {
      words.emplace_back();
      word.remove_suffix(1);
    }
    words.emplace_back(word);
  }
  return words;
}

int complain(const Error& error, int exit_code) {
  std::cerr << "sandbar: " << error.message << '\n';
  return exit_code;
}

// Else the next descriptor that is opened would pass for a standard one.
void fill_standard_descriptors() {
  for (int fd = ::open("/dev/null", O_RDWR); fd >= 0; fd = ::open("/dev/null", O_RDWR)) {
    if (fd <= STDERR_FILENO) continue;
    ::close(fd);
    return;
  }
}

int run_command_line(std::vector<std::string> words) {
  fill_standard_descriptors();
  CLI::App app("Sandbar hands AI agents isolated Linux sandboxes.", "sandbar");
  app.set_version_flag("--version", fmt::format("sandbar {}", kVersion));
  app.require_subcommand(0, 1);
  const std::vector<Command> commands = all_commands();
  const Command* chosen = nullptr;
  for (const Command& command : commands) add(app, command, chosen);
  app.footer("Clients find the server at E2B_API_URL, and their key in E2B_API_KEY.");

  const CommandLine line = CommandLine::read(commands, words);
  if (line.command != nullptr && line.command->take_program) {
    line.command->take_program(line.program);
    words.resize(line.own_words);
  }
  try {
    app.parse(words_for_parser(words));
  } catch (const CLI::ParseError& error) {
    if (app.exit(error) == 0) return 0;
    return line.command != nullptr && line.command->run_program ? kOwnFailure : 2;
  }
  if (chosen == nullptr) {
    std::cerr << app.help();
    return 2;
  }
  if (chosen->run_program) {
    const Result<int> exit_code = chosen->run_program();
    return exit_code ? *exit_code : complain(exit_code.error(), kOwnFailure);
  }
  const Result<> outcome = chosen->run();
  return outcome ? 0 : complain(outcome.error(), 1);
}

}  // namespace
}  // namespace sandbar::cli

int main(int argc, char** argv) {
  try {
    if (argc > 1 && std::string_view(argv[1]) == "uplink") return sandbar::node::uplink_main();
    return sandbar::cli::run_command_line({argv + 1, argv + argc});
  } catch (const std::exception& error) {
    std::cerr << "sandbar: " << error.what() << '\n';
    return 1;
  }
}

#include "cli/command_line.h"

#include <algorithm>

#include "base/text.h"

namespace sandbar::cli {
namespace {

const Flag* flag_named(const Command& command, std::string_view name) {
  for (const Flag& flag : command.flags) {
    if (std::ranges::count(split(flag.names, ','), name) > 0) return &flag;
  }
  return nullptr;
}

// The flag that takes the word after this one, such as -e of "-ite".
const Flag* flag_left_open(const Command& command, std::string_view word) {
  if (word.starts_with("--")) {
    const Flag* flag = flag_named(command, word);
    return flag != nullptr && flag->takes != Flag::Takes::kSwitch ? flag : nullptr;
  }
  for (size_t at = 1; at < word.size(); ++at) {
    const Flag* flag = flag_named(command, fmt::format("-{}", word[at]));
    if (flag == nullptr || flag->takes == Flag::Takes::kSwitch) continue;
    return at + 1 == word.size() ? flag : nullptr;
  }
  return nullptr;
}

const Flag* argument_after(const Command& command, size_t given) {
  for (const Flag& flag : command.flags) {
    if (!flag.positional()) continue;
    if (given == 0 || flag.takes == Flag::Takes::kValues) return &flag;
    --given;
  }
  return nullptr;
}

}  // namespace

CommandLine CommandLine::read(std::span<const Command> commands,
                              std::span<const std::string> words) {
  CommandLine line;
  for (const Command& command : commands) {
    const std::vector<std::string_view> name = split(command.name, ' ');
    if (name.size() > words.size() || !std::ranges::equal(name, words.first(name.size()))) continue;
    line.command = &command;
    line.own_words = name.size();
  }
  if (line.command == nullptr) return line;
  const Command& command = *line.command;
  const Flag* open = nullptr;
  size_t arguments = 0;
  for (; line.own_words < words.size(); ++line.own_words) {
    const std::string& word = words[line.own_words];
    if (std::exchange(open, nullptr) != nullptr) continue;
    if (word != "--" && word.size() > 1 && word.starts_with('-')) {
      open = flag_left_open(command, word);
      continue;
    }
    const bool extra = argument_after(command, arguments++) == nullptr;
    if (command.take_program && (word == "--" || (extra && command.run_program))) {
      const auto rest = words.subspan(line.own_words + (word == "--" ? 1 : 0));
      line.program.assign(rest.begin(), rest.end());
      line.in_program = true;
      return line;
    }
  }
  line.next = open != nullptr ? open : argument_after(command, arguments);
  return line;
}

}  // namespace sandbar::cli

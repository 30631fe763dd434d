#pragma once

#include <span>
#include <string>
#include <vector>

#include "cli/command.h"

namespace sandbar::cli {

// What must be known of a command line, whole or not, apart from its parsing. It checks nothing.
struct CommandLine {
  static CommandLine read(std::span<const Command> commands, std::span<const std::string> words);

  const Command* command = nullptr;
  size_t own_words = 0;
  // The words of the program to run, which may look like flags or lists.
  std::vector<std::string> program;
  bool in_program = false;
  // What a further word would be the value of, if anything.
  const Flag* next = nullptr;
};

}  // namespace sandbar::cli

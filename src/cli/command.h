#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "base/error.h"
#include "base/times.h"

// Commands as plain values, so that main.cc alone pays for compiling CLI11.
namespace sandbar::cli {

// The release, such as "0.1.0".
extern const std::string_view kVersion;

struct Flag {
  enum class Takes : uint8_t { kValue, kSwitch, kValues };

  // "--name", "-n,--name", or a bare word for an argument by position.
  std::string names;
  // Without it, the flag is left out of --help.
  std::string help;
  // Called for each value. A switch that stands alone is given "true".
  std::function<Result<>(std::string_view)> set;
  Takes takes = Takes::kValue;
  std::string variable;  // Of the environment, read if the flag is absent.
  bool required = false;
  // If there are any, no other value is taken.
  std::vector<std::string> choices;
  // What else a shell offers for it.
  enum class Offer : uint8_t { kFiles, kSandboxes, kKinds } offer = Offer::kFiles;

  [[nodiscard]] bool positional() const { return !names.starts_with('-'); }
};

Flag required(Flag flag);
Flag one_of(std::vector<std::string> choices, Flag flag);
Flag offering(Flag::Offer offer, Flag flag);

// Each writes to `value`, which must outlive it, and shows its present value as the default.
Flag flag(std::string names, std::string help, std::string& value);
Flag flag(std::string names, std::string help, bool& value);
// Not negative.
Flag flag(std::string names, std::string help, size_t& value);
Flag flag(std::string names, std::string help, Duration& value);
Flag flag(std::string names, std::string help, std::vector<std::string>& values);
// Taken out of habit from other programs, and without effect.
Flag ignored_switch(std::string names);
// -o json, for a command that otherwise prints for people.
Flag json_flag(std::string& output);

struct Command {
  std::string name;  // Such as "crds" or "batch run".
  std::string summary;
  std::vector<Flag> flags;
  // It should own what the flags write to.
  std::function<Result<>()> run;
  // In place of `run`, for one that passes on the exit code of a program.
  std::function<Result<int>()> run_program;
  // If set, it is given the words after "--", which the parser never sees. With `run_program`,
  // also those from the first that is neither a flag nor one of its own arguments.
  std::function<void(std::vector<std::string>)> take_program;
};

}  // namespace sandbar::cli

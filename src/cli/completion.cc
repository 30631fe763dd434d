#include <set>

#include "cli/api_client.h"
#include "cli/command_line.h"
#include "cli/commands.h"
#include "cli/console.h"
#include "objects/kinds.h"

namespace sandbar::cli {
namespace {

constexpr Duration kCompletionTime = 2s;

// Each asks `sandbar complete` for the candidates, and offers files if there are none.
constexpr std::string_view kBashCompletion = R"sh(_sandbar() {
  mapfile -t COMPREPLY < <("${1/#\~/$HOME}" complete -- "${COMP_WORDS[@]:1:COMP_CWORD}" 2>/dev/null)
}
complete -o default -F _sandbar sandbar
)sh";
constexpr std::string_view kZshCompletion = R"sh(#compdef sandbar
_sandbar() {
  local -a found
  found=(${(f)"$(${words[1]} complete -- "${(@)words[2,CURRENT]}" 2>/dev/null)"})
  if (($#found)); then compadd -a found; else _files; fi
}
if [[ $funcstack[1] == _sandbar ]]; then _sandbar "$@"; else compdef _sandbar sandbar; fi
)sh";
constexpr std::string_view kFishCompletion = R"sh(function __sandbar_complete
    set -l words (commandline -opc)
    set -l last (commandline -ct)
    set -l found (command sandbar complete -- $words[2..] "$last" 2>/dev/null)
    string join \n -- $found
    set -q found[1]; or __fish_complete_path "$last"
end
complete -c sandbar -f -a '(__sandbar_complete)'
)sh";

using Candidates = std::set<std::string>;

Task<Result<>> add_sandbox_ids(net::Loop& loop, Candidates& found) {
  CO_TRY_ASSIGN(ApiClient client, ApiClient::from_environment(loop));
  CO_TRY_ASSIGN(const JsonArray all, co_await with_timeout(loop, kCompletionTime, "list sandboxes",
                                                           client.list("/v2/sandboxes?limit=100")));
  for (const JsonView sandbox : all) found.insert(sandbox["sandboxID"].string());
  co_return Result<>();
}

Candidates values_for(const Flag& flag) {
  Candidates found(flag.choices.begin(), flag.choices.end());
  if (flag.offer == Flag::Offer::kKinds) {
    for (const Kind& kind : kinds::all()) {
      found.insert(kind.plural);
      found.insert(kind.short_names.begin(), kind.short_names.end());
    }
  } else if (flag.offer == Flag::Offer::kSandboxes) {
    net::Loop loop;
    std::ignore = run_to_end(loop, add_sandbox_ids(loop, found));
  }
  return found;
}

Candidates candidates_after(std::span<const std::string> words, std::string_view begun) {
  const std::vector<Command> commands = all_commands();
  const CommandLine line = CommandLine::read(commands, words);
  Candidates found;
  if (line.command == nullptr) {
    for (const Command& command : commands) {
      const auto [first, second] = cut(command.name, ' ');
      if (words.empty() && !command.summary.empty()) found.emplace(first);
      if (words.size() == 1 && words[0] == first) found.emplace(second);
    }
  } else if (!line.in_program && begun.starts_with('-')) {
    for (const Flag& flag : line.command->flags) {
      if (!flag.help.empty()) found.emplace(split(flag.names, ',').back());
    }
  } else if (line.next != nullptr) {
    found = values_for(*line.next);
  }
  return found;
}

Result<> complete(std::span<const std::string> words) {
  if (words.empty()) return fail(Code::kInvalid, "give the words so far, after --");
  std::string lines;
  for (const std::string& word : candidates_after(words.first(words.size() - 1), words.back())) {
    if (word.starts_with(words.back())) lines += word + "\n";
  }
  return print(lines);
}

}  // namespace

std::vector<Command> completion_commands() {
  const auto shell = std::make_shared<std::string>();
  const auto words = std::make_shared<std::vector<std::string>>();
  return {{"completion",
           "Print a shell's completions: source <(sandbar completion bash)",
           {required(one_of({"bash", "zsh", "fish"}, flag("shell", "Its name", *shell)))},
           [shell] {
             if (*shell == "zsh") return print(kZshCompletion);
             return print(*shell == "fish" ? kFishCompletion : kBashCompletion);
           }},
          {.name = "complete",
           .run = [words] { return complete(*words); },
           .take_program = [words](std::vector<std::string> given) { *words = std::move(given); }}};
}

}  // namespace sandbar::cli

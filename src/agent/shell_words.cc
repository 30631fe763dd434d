#include "agent/shell_words.h"

namespace sandbar::agent {

Result<std::vector<std::string>> split_shell_words(std::string_view text) {
  std::vector<std::string> words;
  bool in_word = false;
  char open_quote = '\0';
  for (size_t at = 0; at < text.size(); ++at) {
    const char c = text[at];
    if (c == '\0') return fail(Code::kInvalid, "the command holds a NUL byte");
    if (open_quote == '\0' && (c == ' ' || c == '\t' || c == '\r' || c == '\n')) {
      in_word = false;
      continue;
    }
    if (!std::exchange(in_word, true)) words.emplace_back();
    if (c == open_quote) {
      open_quote = '\0';
    } else if (open_quote == '\0' && (c == '\'' || c == '"')) {
      open_quote = c;
    } else if (c != '\\' || open_quote == '\'') {
      words.back() += c;
    } else if (at + 1 == text.size() || text[at + 1] == '\0') {
      return fail(Code::kInvalid, "the command has a backslash with nothing to escape");
    } else {
      const char next = text[++at];
      if (open_quote == '"' && next != '"' && next != '\\') words.back() += c;
      words.back() += next;
    }
  }
  if (open_quote != '\0') return fail(Code::kInvalid, "the command has no closing quotation");
  return words;
}

}  // namespace sandbar::agent

#include "agent/shell_words.h"

#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

#include "support/helpers.h"

namespace sandbar::agent {
namespace {

using Words = std::vector<std::string>;

TEST(ShellWords, SplitsAsPythonDoes) {
  EXPECT_EQ(split_shell_words(" a\tb\n").value(), (Words{"a", "b"}));
  EXPECT_EQ(split_shell_words(R"(a'b c'"d e" '' x\ y)").value(), (Words{"ab cd e", "", "x y"}));
  EXPECT_EQ(split_shell_words(R"("\"\$\\" '\' $A > #)").value(),
            (Words{R"("\$\)", "\\", "$A", ">", "#"}));
  EXPECT_TRUE(fails(split_shell_words("echo 'a"), Code::kInvalid, "closing"));
  EXPECT_TRUE(fails(split_shell_words("echo \\"), Code::kInvalid, "backslash"));
}

RC_GTEST_PROP(ShellWords, UndoesQuoting, ()) {
  const auto letter = rc::gen::elementOf(std::string("a '\"\\\n$"));
  const auto words = *rc::gen::container<Words>(rc::gen::container<std::string>(letter));
  std::string text;
  for (const std::string& word : words) {
    text += " '";
    for (const char c : word) text += c == '\'' ? std::string(R"('"'"')") : std::string(1, c);
    text += "'";
  }
  RC_ASSERT(split_shell_words(text).value() == words);
}

}  // namespace
}  // namespace sandbar::agent

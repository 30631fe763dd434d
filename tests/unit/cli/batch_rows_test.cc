#include "cli/batch_rows.h"

#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

namespace sandbar::cli {
namespace {

// The tasks as JSON, or the error.
std::string rows_read_from(std::string_view text, const Json& defaults = JsonObject()) {
  const auto rows = read_batch_rows(text, defaults);
  if (!rows) return rows.error().message;
  JsonArray tasks;
  for (const BatchRow& row : *rows) tasks.push_back(row.task);
  return to_json(tasks);
}

std::string as_utf16(std::string_view ascii, bool little_endian) {
  std::string wide;
  for (const char c : ascii) wide += little_endian ? std::string{c, '\0'} : std::string{'\0', c};
  return wide;
}

TEST(BatchRows, EveryWayOfSavingAFileGivesTheSameRows) {
  const std::string a = R"({"command":["a"]})";
  const std::string b = R"({"command":["b"]})";
  const std::string plain = a + "\n" + b + "\n";
  const std::string mark = "\xEF\xBB\xBF";
  for (const std::string& text : {
           plain,
           a + "\r\n" + b,
           a + "\r" + b + "\r",
           "\n  " + a + " \n\n\t" + b + "\n\n",
           mark + a + "\n" + mark + b,
           "\xFF\xFE" + as_utf16(plain, true),
           "\xFE\xFF" + as_utf16(plain, false),
           as_utf16(plain, true),
           "# made by hand\n" + a + " // first\n" + b,
           a + ",\n" + b + ",\n",
           "[" + a + "," + b + "]\n",
           std::string("{\n \"Command\": [\"a\",],\n}\n{\"command\": [\"b\"], \"image\": \"\", "
                       "\"env\": null}"),
       }) {
    EXPECT_EQ(rows_read_from(text), "[" + a + "," + b + "]") << quote(text);
  }
}

TEST(BatchRows, ARowAddsToTheDefaults) {
  const Json defaults = parse_json(R"({"command":["d"],"env":{"A":"0","B":"0"}})").value();
  for (const std::string_view env : {R"({"B":1,"C":true,"D":null})", R"(["B=1","C=true"])",
                                     R"([{"name":"B","value":"1"},{"name":"C","value":true}])"}) {
    EXPECT_EQ(rows_read_from(fmt::format(R"({{"env":{}}})", env), defaults),
              R"([{"command":["d"],"env":{"A":"0","B":"1","C":"true"}}])");
  }
  EXPECT_EQ(rows_read_from(R"({"command":"a | b","timeout_seconds":5.0,"image":" i "})"),
            R"([{"command":["sh","-c","a | b"],"timeoutSeconds":5,"image":"i"}])");
}

TEST(BatchRows, WhatIsWrongOrAmbiguousIsRefusedWithItsLine) {
  for (const auto& [row, fragment] : std::initializer_list<std::pair<std::string, std::string>>{
           {R"({"command":"a")", "stops being JSON at the end"},
           {"{'command':'a'}", "stops being JSON at \"'command'"},
           {"{\"command\":\"caf\xE9\"}", "not UTF-8"},
           {"command,image", "a row is an object"},
           {R"({"comand":"a"})", "unknown field \"comand\""},
           {R"({"command":"a","Command":"b"})", "given twice"},
           {R"({"id":1})", "no command"},
           {R"({"command":"a","env":{"V":1.10}})", "variable \"V\" must be text"},
           {R"({"command":"a","env":{"A=B":""}})", "name of a variable"},
           {R"({"command":"a","env":"A=1"})", "env must be an object"},
           {R"({"command":"a","timeoutSeconds":"5m"})", "whole number"},
           {R"({"command":")" + std::string(BatchRow::kMostBytes, 'x') + "\"}", "128 KiB"},
       }) {
    const std::string error = rows_read_from("{\"command\":\"ok\"}\r\n\r\n" + row);
    EXPECT_TRUE(error.starts_with("line 3: ")) << error;
    EXPECT_NE(error.find(fragment), std::string::npos) << error;
  }
  EXPECT_EQ(rows_read_from("\n# nothing\n"), "it has no rows");
  EXPECT_EQ(rows_read_from(R"([{"command":"a"})"), "line 1: the list of rows is not closed");
}

RC_GTEST_PROP(BatchRows, AnyWordsComeBackAsTheyWere, (std::vector<std::string> words)) {
  words.emplace_back("last");
  for (std::string& word : words) {
    std::erase(word, '\0');
    word = to_valid_utf8(word);
  }
  const std::string row = to_json(JsonObject{{"command", json_of(words)}});
  RC_ASSERT(rows_read_from(row + "\r\n" + row) == "[" + row + "," + row + "]");
}

RC_GTEST_PROP(BatchRows, NoBytesMakeARowWithoutACommand, (const std::string& bytes)) {
  const auto rows = read_batch_rows(R"({"command":"a"})" + bytes, JsonObject());
  if (rows) RC_ASSERT(!JsonView(rows->back().task)["command"].items().empty());
}

}  // namespace
}  // namespace sandbar::cli

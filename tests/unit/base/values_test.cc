#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

#include "base/digest.h"
#include "base/encoding.h"
#include "base/times.h"
#include "support/helpers.h"

namespace sandbar {
namespace {

TEST(Times, ReadsOffsetsAndFractions) {
  EXPECT_EQ(format_time(parse_time("2030-01-01T01:30:00.25+02:00").value(), 3),
            "2029-12-31T23:30:00.250Z");
  EXPECT_EQ(format_time(parse_time("2028-02-29T00:00:00.123456789-00:30").value(), 6),
            "2028-02-29T00:30:00.123456Z");
  for (const char* bad :
       {"", "2030-01-01", "2030-02-30T00:00:00Z", "2030-01-01T24:00:00Z", "2030-01-01T00:00:00",
        "2030-01-01T00:00:00.Z", "2030-01-01T00:00:00Zx"}) {
    EXPECT_TRUE(fails(parse_time(bad), Code::kInvalid, "RFC 3339")) << bad;
  }
}

RC_GTEST_PROP(Times, SurviveTheirText, ()) {
  const Time time(Duration(*rc::gen::resize(
      rc::kNominalSize, rc::gen::inRange<int64_t>(0, int64_t{253'402'300'800} * 1'000'000))));
  RC_ASSERT(parse_time(format_time(time, 6)).value() == time);
}

TEST(Times, ReadsGoDurations) {
  EXPECT_EQ(parse_duration("1h30m").value(), 90min);
  EXPECT_EQ(parse_duration("-1.5s").value(), -1500ms);
  EXPECT_EQ(parse_duration("250ms").value(), 250ms);
  EXPECT_EQ(parse_duration("0").value(), 0s);
  for (const char* bad : {"", "5", "s", "1d", "1.2.3s", "99999999h", "1s "}) {
    EXPECT_TRUE(fails(parse_duration(bad), Code::kInvalid, "not a duration")) << bad;
  }
}

TEST(Text, QuoteKeepsUsersTextOnOneLine) {
  EXPECT_EQ(quote("a\"b\n\x1b[0m\xff"), "\"a\\\"b\\x0a\\x1b[0m\uFFFD\"");
  EXPECT_EQ(quote("abcdef", 3), "\"abc\"...");
}

TEST(Text, RepairsOnlyWhatIsNotUtf8) {
  EXPECT_EQ(to_valid_utf8("é中😀"), "é中😀");
  EXPECT_EQ(to_valid_utf8("\xC0\x80"), "\uFFFD\uFFFD");
  EXPECT_EQ(to_valid_utf8("\xED\xA0\x80"), "\uFFFD\uFFFD\uFFFD");
}

RC_GTEST_PROP(Json, AnyBytesGiveJsonThatParses, (const std::string& bytes)) {
  RC_ASSERT(JsonView(parse_json(to_json(Json(bytes))).value()).text() == to_valid_utf8(bytes));
}

TEST(Json, NamesWhereItBreaks) {
  EXPECT_TRUE(fails(parse_json(R"({"a": 1,})"), Code::kInvalid, "byte 8"));
  EXPECT_TRUE(fails(parse_json("{} x"), Code::kInvalid, "malformed JSON"));
  EXPECT_TRUE(fails(parse_json(std::string(5000, '[')), Code::kInvalid, "deep"));
}

TEST(Json, ViewsReadWhatIsAbsentAsEmpty) {
  Json value = json(R"({"a": [{"b": 2}], "c": "text"})");
  EXPECT_EQ(JsonView(value)["a"].at(0)["b"].integer(), 2);
  EXPECT_EQ(JsonView(value)["c"]["d"].at(3).text("none"), "none");
  place(value, {"c", "d"}) = true;
  erase(value, {"a"});
  erase(value, {"x", "y"});
  EXPECT_EQ(value, json(R"({"c": {"d": true}})"));
  EXPECT_EQ(to_pretty_json(value), "{\n  \"c\": {\n    \"d\": true\n  }\n}");
}

TEST(Json, PlacingAFieldThatIsThereMovesNoOther) {
  Json value;
  for (int count = 0; count < 40; ++count) {
    const std::string name = std::to_string(count);
    const Json* const last = &place(value, {name});
    place(value, {"0"}) = count;
    EXPECT_EQ(&value.at(name), last) << count;
  }
}

RC_GTEST_PROP(Base64, SurvivesARoundTripPaddedOrNot, (const std::string& bytes)) {
  const std::string text = to_base64(bytes);
  RC_ASSERT(from_base64(text).value() == bytes);
  RC_ASSERT(from_base64(cut(text, '=').first).value() == bytes);
}

TEST(Base64, RefusesStrayCharacters) {
  for (const char* bad : {"a", "ab=c", "ab c", "ab!c"}) {
    EXPECT_TRUE(fails(from_base64(bad), Code::kInvalid)) << bad;
  }
}

TEST(Digest, MatchesTheStandardsExample) {
  EXPECT_EQ(to_hex(sha256("abc")),
            "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad");
  EXPECT_TRUE(secrets_equal("abc", "abc"));
  EXPECT_FALSE(secrets_equal("abc", "abd"));
  EXPECT_FALSE(secrets_equal("abc", "ab"));
}

TEST(Files, AreReplacedWholeAndReadWithinALimit) {
  const TempDir dir;
  const Path file = dir.path() / "a/b/file";
  ASSERT_TRUE(succeeds(make_dirs(file.parent_path())));
  ASSERT_TRUE(succeeds(write_file(file, "old", 0644)));
  ASSERT_TRUE(succeeds(replace_file(file, "newer")));
  EXPECT_EQ(read_file(file).value(), "newer");
  EXPECT_EQ(std::filesystem::status(file).permissions(), std::filesystem::perms(0600));
  EXPECT_TRUE(fails(read_file(file, 4), Code::kTooLarge, file.native()));
  EXPECT_TRUE(fails(make_dirs(file), Code::kInvalid, "Not a directory"));
  EXPECT_TRUE(fails(write_file("/dev/full", "x"), Code::kNoSpace, "/dev/full"));
}

}  // namespace
}  // namespace sandbar

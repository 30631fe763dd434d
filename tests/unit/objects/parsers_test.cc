#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

#include "objects/documents.h"
#include "objects/quantity.h"
#include "objects/selector.h"
#include "support/helpers.h"
#include "support/manifests.h"

namespace sandbar {
namespace {

// Few names, so that two values often share them. For use inside a property.
Json any_json(int depth) {
  const int shape = *rc::gen::resize(rc::kNominalSize, rc::gen::inRange(0, depth > 0 ? 8 : 4));
  if (shape == 0) return *rc::gen::arbitrary<int>();
  if (shape == 1) return *rc::gen::element<Json>(true, false, 0.5, 1e300, -2.5e-7);
  if (shape == 2) {
    return Json(*rc::gen::element<std::string>("", "no", "1e3", "0x1F", "~", "null", "a: b", "- c",
                                               " d", "e\nf", "#g", "é😀", "<<", "*h", "---"));
  }
  if (shape == 3) return Json(*rc::gen::container<std::string>(rc::gen::inRange<char>(1, 127)));
  if (shape == 4) return JsonArray(2, any_json(depth - 1));
  JsonObject fields;
  for (const char* name : {"a", "on", "1"}) {
    if (*rc::gen::arbitrary<bool>()) fields[name] = any_json(depth - 1);
  }
  return fields;
}

RC_GTEST_PROP(Yaml, WhatIsWrittenReadsTheSame, ()) {
  const Json value = JsonObject{{"root", any_json(3)}};
  RC_ASSERT(to_canonical_json(yaml(to_yaml(value))) == to_canonical_json(value));
}

TEST(Yaml, ScalarsMeanWhatTheyMeanToKubectl) {
  EXPECT_EQ(
      yaml("[yes, Off, 'no', 0755, 0x1f, 1_000, -3, 1.5, 1e3, 1.2.3, 2Gi, ~, !!str 5, 08x]"),
      json(
          R"([true, false, "no", 493, 31, 1000, -3, 1.5, 1000, "1.2.3", "2Gi", null, "5", "08x"])"));
}

RC_GTEST_PROP(Yaml, AnyTextIsReadOrRefused, ()) {
  const auto text = *rc::gen::container<std::string>(
      rc::gen::elementOf(std::string("a:-,[]{}&*!|>'\"#?%< \n\r")));
  const auto documents = parse_yaml(text);
  const bool sound =
      documents ? documents->size() <= text.size() : documents.failed_with(Code::kInvalid);
  RC_ASSERT(sound);
}

TEST(Yaml, AnyLineEndServes) { EXPECT_EQ(yaml("a: 1\rb: 2\r\nc: 3"), yaml("{a: 1, b: 2, c: 3}")); }

TEST(Yaml, MergesAnchorsAndSkipsEmptyDocuments) {
  const auto documents =
      parse_yaml("---\n# none\n---\na: &x {b: 1, c: 2}\r\nd: {<<: *x, c: 3}\r\n---\ne: 1\n---\n");
  ASSERT_TRUE(succeeds(documents));
  ASSERT_EQ(documents->size(), 2U);
  EXPECT_EQ(JsonView(documents->at(0))["d"].json(), json(R"({"b": 1, "c": 3})"));
}

TEST(Documents, WarnOfWhatKubectlChangesInSilence) {
  const Documents read =
      read_documents("1.10: a\nb: 1\nb: 2\n<<: {b: 3}\n80: c\n---\n{\"d\": 1,\n\"d\": 2}").value();
  EXPECT_EQ(read.all.at(0).value, json(R"({"1.1": "a", "b": 3, "80": "c"})"));
  EXPECT_EQ(read.all.at(1).value, json(R"({"d": 2})"));
  EXPECT_EQ(join(read.warnings, "\n"),
            R"(line 1: the key 1.10 means "1.1"; put it in quotes to keep it
line 3: the key "b" is repeated, and its last value counts
line 4: << replaces the key "b" above it; put << first
line 8: the key "d" is repeated, and its last value counts)");
}

TEST(Documents, KnowTheLineThatAMessageNames) {
  const Documents read = read_documents(R"(# line 1
shared: &shared
  imgae: a
spec:
  a: 1
  a.b/c: 2
  list:
    - name: first
    - <<: *shared
      name: second
---
{"spec": {
  "list": [1,
           {"name": "\ud83d\ude00\""}]}})")
                             .value();
  const std::pair<const char*, size_t> cases[] = {{"nothing", 2},
                                                  {"spec.absent is required", 4},
                                                  {"spec.a: wrong", 5},
                                                  {"spec.a.b/c: wrong", 6},
                                                  {"spec: the key \"a.b/c\" is wrong", 6},
                                                  {"spec: spec.list[1].name: wrong", 10},
                                                  {"unknown field \"spec.list[1].imgae\"", 3}};
  for (const auto& [message, line] : cases) {
    EXPECT_EQ(read.all.at(0).lines.line_named_in(message), line) << message;
  }
  EXPECT_EQ(read.all.at(1).lines.line_named_in("spec.list[1].name"), 14U);
}

TEST(Yaml, RefusesWithTheLine) {
  EXPECT_TRUE(fails(parse_yaml("a: 1\nb: [\n"), Code::kInvalid, "line 3"));
  EXPECT_TRUE(
      fails(parse_yaml("a: 1\na: 2\n"), Code::kInvalid, "line 2: the key \"a\" is repeated"));
  EXPECT_TRUE(fails(parse_yaml("a: &x [*x]"), Code::kInvalid, "inside its own anchor"));
  EXPECT_TRUE(fails(parse_yaml(std::string(100'000, '[')), Code::kInvalid, "deeper than"));
  EXPECT_TRUE(fails(parse_yaml("a: caf\xE9\n"), Code::kInvalid, "not UTF-8"));
  EXPECT_TRUE(fails(parse_yaml("a: 1\n---\n,\n"), Code::kInvalid, "line 3: malformed"));
  EXPECT_TRUE(fails(parse_yaml("a: 1\nb: \x01\n"), Code::kInvalid, "line 2: malformed"));
  for (const char* unclosed : {"a: \"open\nb: x\n", "a: 'open"}) {
    EXPECT_TRUE(fails(parse_yaml(unclosed), Code::kInvalid, "quoted scalar from line 1"));
  }
  std::string bomb = "a0: &a0 [x, x]\n";
  for (int level = 1; level < 40; ++level) {
    bomb += fmt::format("a{0}: &a{0} [*a{1}, *a{1}]\n", level, level - 1);
  }
  EXPECT_TRUE(fails(parse_yaml(bomb), Code::kInvalid, "expands to more than"));
}

RC_GTEST_PROP(Patch, TakesAValueToAnother, ()) {
  Json value = any_json(3);
  const Json wanted = any_json(3);
  merge_patch(value, patch_toward(value, wanted));
  RC_ASSERT(to_canonical_json(value) == to_canonical_json(wanted));
}

TEST(Patch, LeavesWhatOthersWrote) {
  Json live = yaml("{mine: {old: 1, kept: 1, theirs: 1}, other: 1}");
  merge_patch(live, patch_toward(yaml("{mine: {old: 1, kept: 1}}"), yaml("{mine: {kept: 2}}")));
  EXPECT_EQ(live, yaml("{mine: {kept: 2, theirs: 1}, other: 1}"));
}

TEST(Quantity, ReadsEveryForm) {
  const std::pair<Json, int64_t> units[] = {{"512Mi", 536'870'912},
                                            {"1.5Gi", 1'610'612'736},
                                            {"2k", 2000},
                                            {"1E", 1'000'000'000'000'000'000},
                                            {"1e3", 1000},
                                            {"100m", 1},
                                            {".5", 1},
                                            {" 1Ki ", 1024},
                                            {"1.00000000000000000000", 1},
                                            {3, 3}};
  for (const auto& [text, amount] : units) EXPECT_EQ(quantity_units(text).value(), amount) << text;
  EXPECT_EQ(quantity_millis(Json(0.25)).value(), 250);
  EXPECT_EQ(quantity_millis(Json("1500u")).value(), 2);
  for (const char* bad :
       {"", "Mi", "1MB", "1 Gi", "1e+-1", "-1", "1.2.3", "1K", "8Ei", "1e99", "1e"}) {
    EXPECT_TRUE(fails(quantity_units(Json(bad)), Code::kInvalid, bad)) << bad;
  }
}

RC_GTEST_PROP(Quantity, SuffixesScaleExactly, (uint32_t number)) {
  RC_ASSERT(*quantity_units(Json(fmt::format("{}Ki", number))) == int64_t{number} * 1024);
  RC_ASSERT(*quantity_millis(Json(fmt::format("{}m", number))) == int64_t{number});
}

TEST(Selector, MatchesAsKubectlDoes) {
  const Json labels = yaml("{app: web, tier: '', x.io/zone: b, rank: '10'}");
  const std::pair<const char*, bool> cases[] = {
      {"", true},           {"app=web", true},      {"app == web", true},
      {"app!=web", false},  {"gone!=web", true},    {"tier=", true},
      {"tier", true},       {"!tier", false},       {"x.io/zone in (a, b),app", true},
      {"!gone", true},      {"gone in (a)", false}, {"app notin (db,web)", false},
      {"tier in ()", true}, {"app in ()", false},   {"rank>9", true},
      {"rank < 10", false}, {"app<1", false},       {"gone<1", false}};
  for (const auto& [text, expected] : cases) {
    EXPECT_EQ(Selector::parse(text).value().matches(labels), expected) << text;
  }
  for (const char* bad : {"=a", "a,", "a in b", "a in (b", "!a=b", "a b", "a=b=c", "a>b", "a>=1"}) {
    EXPECT_TRUE(fails(Selector::parse(bad), Code::kInvalid, "selector")) << bad;
  }
}

RC_GTEST_PROP(Selector, ATermAndItsNegationNeverAgree, ()) {
  const auto word = [] { return *rc::gen::element<std::string>("a", "in", "notin", "b-1"); };
  const Json labels = JsonObject{{word(), word()}};
  const std::string label = word();
  const std::string set = fmt::format("({},{})", word(), word());
  RC_ASSERT(Selector::parse(label + " in " + set).value().matches(labels) !=
            Selector::parse(label + " notin " + set).value().matches(labels));
}

}  // namespace
}  // namespace sandbar

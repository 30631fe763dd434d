#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

#include "manager/builds/recipe.h"
#include "manager/builds/shell_text.h"
#include "objects/names.h"
#include "support/helpers.h"
#include "support/manifests.h"

namespace sandbar::manager {
namespace {

rc::Gen<std::string> text_of(const std::string& alphabet) {
  return rc::gen::container<std::string>(rc::gen::elementOf(alphabet));
}

RC_GTEST_PROP(TemplateNames, EachNameAndTagHasAValidObjectOfItsOwn, ()) {
  const auto word = rc::gen::nonEmpty(text_of("a1-_"));
  const auto tag = rc::gen::nonEmpty(text_of("a1-_."));
  const std::pair one{*word, *tag};
  const std::pair other{*rc::gen::oneOf(word, rc::gen::just(one.first)), *tag};
  const std::string name = object_name_for(one.first, one.second);
  RC_ASSERT(is_dns_subdomain(name) && is_label_value(name) && is_label_value(stem_of(one.first)));
  RC_ASSERT((name == object_name_for(other.first, other.second)) == (one == other));
}

TEST(TemplateNames, WhatKubernetesAllowsStaysReadable) {
  EXPECT_EQ(object_name_for("web", "default"), "web");
  EXPECT_EQ(object_name_for("web", "v1.0"), "web.v1.0");
  EXPECT_TRUE(object_name_for("my_web", "").starts_with("my-web-"));
}

TEST(BuildRequests, BadOnesAreRefusedByName) {
  for (const auto& [body, cause] : std::vector<std::pair<const char*, const char*>>{
           {"{}", "template name"},
           {"name: 'a b'", "template name"},
           {"name: 'a:'", "tag"},
           {"{name: a, tags: [':b']}", "tag"},
           {"{name: a, tags: [01234567-0123-0123-0123-0123456789ab]}", "build's id"},
           {"{name: a, memoryMB: 127}", "memoryMB"},
           {"{name: a, cpuCount: 4, maxCpuCount: 2}", "maxCpuCount"},
           {"{name: a, gpus: 1}", "gpus"}}) {
    EXPECT_TRUE(fails(read_build_wish(yaml(body)), Code::kInvalid, cause)) << body;
  }
  for (const auto& [body, cause] : std::vector<std::pair<const char*, const char*>>{
           {"{}", "exactly one"},
           {"{fromImage: a, fromTemplate: b}", "exactly one"},
           {"{fromImage: a, steps: [{type: RUN, args: [x]}, {type: ADD}]}", "step 2: the type"},
           {"{fromImage: a, steps: [{type: ENV, args: [a, b, c]}]}", "ENV takes"},
           {"{fromImage: a, steps: [{type: RUN}]}", "RUN takes"},
           {"{fromImage: a, steps: [{type: COPY, args: [a, b]}]}", "filesHash"},
           {"{fromImage: a, fromImageRegistry: {type: registry}}", "fromImageRegistry"}}) {
    EXPECT_TRUE(fails(read_recipe(yaml(body)), Code::kInvalid, cause)) << body;
  }
  EXPECT_TRUE(fails(read_recipe(yaml("{fromImage: a, fromImageRegistry: {type: aws}}")),
                    Code::kUnsupported, "get-login-password"));
}

TEST(BuildRequests, ATagInTheNameJoinsTheOthers) {
  const BuildWish wish = read_build_wish(yaml("{name: 'Web:V2', tags: [v2, latest]}")).value();
  EXPECT_EQ(wish.name.name, "web");
  EXPECT_EQ(wish.tags, (std::vector<std::string>{"latest", "v2"}));
}

TEST(Expansion, FollowsADockerfile) {
  const StringMap variables{{"A", "1"}, {"EMPTY", ""}, {"LOOP", "$LOOP"}};
  for (const auto& [text, expected] :
       StringMap{{"$A:${A}b:$Ab", "1:1b:"},
                 {"${A:-x} ${EMPTY:-x} ${NONE:-${A}y}", "1 x 1y"},
                 {"${A:+:$A}${NONE:+x}", ":1"},
                 {R"(\$A \n $ $1 $(id) `id`)", R"($A \n $ $1 $(id) `id`)"},
                 {"$LOOP", "$LOOP"}}) {
    EXPECT_EQ(expand_variables(text, variables, 100).value(), expected);
  }
  EXPECT_TRUE(fails(expand_variables("${A", variables, 100), Code::kInvalid, "not closed"));
  EXPECT_TRUE(fails(expand_variables("${A%x}", variables, 100), Code::kInvalid, "${A%x}"));
  EXPECT_TRUE(fails(expand_variables("$LOOP$LOOP", variables, 9), Code::kTooLarge));
}

RC_GTEST_PROP(Expansion, EscapedTextIsKeptAndAnyTextIsBounded, ()) {
  const std::string text = *text_of("$${}:-+Aa");
  std::string escaped;
  for (const char c : text) escaped += c == '$' ? "\\$" : std::string(1, c);
  const StringMap variables{{"A", "0123456789"}};
  RC_ASSERT(expand_variables(escaped, variables, 1000).value() == text);
  const Result<std::string> expanded = expand_variables(text, variables, 20);
  if (expanded) RC_ASSERT(expanded->size() <= 20U);
}

TEST(ReadyCommands, OnlyTheSdksWaitForAPortIsRewritten) {
  EXPECT_NE(portable_ready_command(R"x([ -n "$(ss -Htuln sport = :8000)" ])x").find(":1F40 "),
            std::string::npos);
  for (const char* own : {"ss -tuln | grep :80 && true", "ss -tuln | grep :70000", "true", ""}) {
    EXPECT_EQ(portable_ready_command(own), own);
  }
}

}  // namespace
}  // namespace sandbar::manager

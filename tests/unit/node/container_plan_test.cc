#include <rapidcheck.h>

#include <algorithm>

#include "node/spec/container.h"
#include "node/spec/users.h"
#include "support/helpers.h"

namespace sandbar::node {
namespace {

using Words = std::vector<std::string>;

Result<RunRequest> planned(std::string_view container, std::string_view spec = "{}",
                           std::string_view metadata = R"({"name": "pod"})") {
  const Object pod(json(fmt::format(R"({{"metadata": {}, "spec": {}}})", metadata, spec)));
  const Image image{.layers = {"/a", "/b", "/a"},
                    .env = {"PATH=/bin", "KEPT=a=b"},
                    .entrypoint = {"entry"},
                    .cmd = {"$(A)"},
                    .user = "app:staff"};
  const auto lookup = [](const Kind& /*kind*/, std::string_view name) -> ObjectPtr {
    if (name != "known") return nullptr;
    return std::make_shared<Object>(json(R"({"data": {"k": "dg=="}})"));
  };
  return plan_container(json(container), image, {pod, "10.231.1.1", "/volumes", lookup});
}

TEST(ContainerPlan, CommandAndArgsReplaceTheImagesAsOnKubernetes) {
  const auto command = [](std::string_view fields) {
    return planned(
               fmt::format(R"({{{} "name": "c", "env": [{{"name": "A", "value": "1"}}]}})", fields))
        .value()
        .process.command;
  };
  EXPECT_EQ(command(""), (Words{"entry", "$(A)"}));
  EXPECT_EQ(command(R"x("args": ["$(A)"],)x"), (Words{"entry", "1"}));
  EXPECT_EQ(command(R"("command": ["own"],)"), (Words{"own"}));
  EXPECT_EQ(command(R"("command": ["own"], "args": ["b"],)"), (Words{"own", "b"}));
}

TEST(ContainerPlan, VariablesOverrideTheImages) {
  const RunRequest request = planned(R"({"name": "c",
    "envFrom": [{"prefix": "S_", "secretRef": {"name": "known"}},
                {"configMapRef": {"name": "absent", "optional": true}}],
    "env": [{"name": "PATH", "value": "/own"},
            {"name": "IP", "valueFrom": {"fieldRef": {"fieldPath": "status.podIP"}}},
            {"name": "NO", "valueFrom": {"secretKeyRef": {"name": "known", "key": "x", "optional": true}}}]})")
                                 .value();
  EXPECT_EQ(request.process.env,
            (Words{"HOSTNAME=pod", "IP=10.231.1.1", "KEPT=a=b", "PATH=/own", "S_k=v"}));
  EXPECT_EQ(request.layers, (Words{"/b", "/a"}));
}

RunRequest planned_from(const Image& image, std::string_view metadata = "{}") {
  const Object pod(json(fmt::format(R"({{"metadata": {}}})", metadata)));
  return plan_container(json(R"({"name": "c"})"), image, {pod, "10.231.1.1", "/volumes", {}})
      .value();
}

TEST(ContainerPlan, ReadsTheImageAsOtherRuntimesDo) {
  const ProcessSpec process =
      planned_from({.env = {"A=old", "A=new"}, .entrypoint = {""}, .cmd = {"run"}}).process;
  EXPECT_EQ(process.env.at(0), "A=new");
  EXPECT_EQ(process.command, Words{"run"});
}

TEST(ContainerPlan, StopsWithTheImagesSignal) {
  const std::pair<const char*, int> cases[] = {
      {"", SIGTERM},      {"SIGQUIT", SIGQUIT}, {"winch", SIGWINCH}, {"2", SIGINT},
      {"SIGRTMIN+3", 37}, {"SIGRTMAX-1", 63},   {"0", SIGTERM},      {"SIGNONE", SIGTERM}};
  for (const auto& [name, signal] : cases) {
    EXPECT_EQ(planned_from({.cmd = {"run"}, .stop_signal = name}).stop_signal, signal) << name;
  }
  const RunRequest agent_alone =
      planned_from({.stop_signal = "SIGQUIT"}, R"({"annotations": {"sandbar.dev/agent": "c"}})");
  EXPECT_EQ(agent_alone.stop_signal, SIGTERM);
}

TEST(ContainerPlan, TheContainersUserComesBeforeThePodsAndTheImages) {
  const auto user = [](std::string_view own, std::string_view shared) {
    return planned(fmt::format(R"({{"name": "c", "securityContext": {}}})", own),
                   fmt::format(R"({{"securityContext": {}}})", shared))
        .value()
        .process.user;
  };
  EXPECT_EQ(user("{}", "{}"), "app:staff");
  EXPECT_EQ(user("{}", R"({"runAsGroup": 3})"), "app:3");
  EXPECT_EQ(user(R"({"runAsUser": 0})", R"({"runAsUser": 5})"), "0");
}

TEST(ContainerPlan, SaysWhatIsWrong) {
  EXPECT_TRUE(fails(planned(R"({"envFrom": [{"secretRef": {"name": "absent"}}]})"), Code::kNotFound,
                    "Secret \"absent\""));
  EXPECT_TRUE(fails(planned(R"({"args": ["a\u0000b"]})"), Code::kInvalid, "NUL"));
  EXPECT_TRUE(fails(planned(R"x({"env": [{"name": "UP", "value": ".."}], "volumeMounts": [
                                {"name": "v", "mountPath": "/v", "subPathExpr": "$(UP)/a"}]})x",
                            R"({"volumes": [{"name": "v"}]})"),
                    Code::kInvalid, "leaves its volume"));
  EXPECT_TRUE(
      fails(planned(R"({"name": "c", "securityContext": {"capabilities": {"drop": ["ALL"]}}})",
                    "{}", R"({"annotations": {"sandbar.dev/agent": "c"}})"),
            Code::kInvalid, "SETUID"));
}

TEST(ContainerPlan, MountsAParentBeforeItsChild) {
  const auto mounts = planned(R"({"name": "c", "volumeMounts": [{"name": "p", "mountPath": "/a//b"},
                                                               {"name": "v", "mountPath": "/a/"}]})",
                              R"({"volumes": [{"name": "v"}, {"name": "p", "projected": {
      "defaultMode": 256, "sources": [{"secret": {"name": "known", "items": [{"key": "k", "path": "d/f"}]}}]}}]})")
                          .value()
                          .mounts;
  ASSERT_EQ(mounts.size(), 2);
  EXPECT_EQ(mounts[1].target, "/a/b");
  EXPECT_TRUE(mounts[1].read_only);
  FileSpec file = mounts[1].files.at(0);
  EXPECT_EQ(file.fields(), std::tuple("d/f", "v", 0400U));
}

TEST(Expansion, FollowsKubernetes) {
  const std::pair<const char*, const char*> cases[] = {
      {"$(A)$(A)", "11"}, {"$$(A)", "$(A)"}, {"$$$(A)", "$1"}, {"$(B)", "$(B)"}, {"$A", "$A"},
      {"$(A", "$(A"},     {")$(", ")$("},    {"$()", "$()"},   {"$(R)", "$(A)"}, {"$", "$"}};
  for (const auto& [text, expected] : cases) {
    EXPECT_EQ(expand_variables(text, {{"A", "1"}, {"R", "$(A)"}}).value(), expected) << text;
  }
  EXPECT_TRUE(fails(expand_variables("$(A)$(A)", {{"A", std::string(kMostEnvBytes, 'a')}}),
                    Code::kTooLarge));
}

TEST(Expansion, EscapedTextComesBackWhole) {
  EXPECT_TRUE(rc::check([] {
    const auto text = *rc::gen::container<std::string>(rc::gen::element('$', '(', ')', 'A'));
    std::string escaped;
    for (const char c : text) escaped.append(c == '$' ? 2 : 1, c);
    RC_ASSERT(expand_variables(escaped, {{"A", "1"}}).value() == text);
  }));
}

TEST(Accounts, AreFoundByNameOrNumber) {
  const auto find = [](std::string_view user) {
    return find_account(user, "broken\nroot:x:0:0::/root:/bin/sh\napp:x:7:8::/app:/bin/sh\n",
                        "staff:x:50:other,app\napps:x:51:application\n");
  };
  EXPECT_EQ(find("").value(), (Account{0, 0, {}, "/root"}));
  EXPECT_EQ(find("app").value(), (Account{7, 8, {50}, "/app"}));
  EXPECT_EQ(find("7:apps").value(), (Account{7, 51, {50}, "/app"}));
  EXPECT_EQ(find("99:98").value(), (Account{99, 98, {}, "/"}));
  EXPECT_TRUE(fails(find("ghost"), Code::kInvalid, "no user \"ghost\""));
  EXPECT_TRUE(fails(find("app:ghosts"), Code::kInvalid, "no group"));
}

TEST(Accounts, ANumberIsKeptWhateverTheTablesHold) {
  EXPECT_TRUE(rc::check([] {
    const auto table = rc::gen::container<std::string>(rc::gen::element(':', ':', '\n', '1', 'a'));
    const Account account = find_account("1:11", *table, *table).value();
    RC_ASSERT(account.uid == 1U && account.gid == 11U);
  }));
}

}  // namespace
}  // namespace sandbar::node

#include <algorithm>

#include "node/oci/command.h"
#include "node/oci/config.h"
#include "node/oci/runtimes.h"
#include "support/helpers.h"

namespace sandbar::node::oci {
namespace {

constexpr const char* kFlagsOf2024 =
    "  -net-disconnect-ok\n    \tsee -allow-suid\n  -root string\n";

Runtimes installed(std::string_view fallback = "", const char* flags = kFlagsOf2024) {
  return Runtimes::of({"/bin/runc", "/bin/runsc", flags}, fallback).value();
}

TEST(Runtimes, APodsOwnChoiceBeatsTheServers) {
  const Json unnamed = json("{}");
  EXPECT_EQ(installed().choose(unnamed).value().name, "");
  EXPECT_EQ(installed("gvisor").choose(unnamed).value().program, "/bin/runsc");
  EXPECT_EQ(installed("gvisor").choose(json(R"({"runtimeClassName": "native"})")).value().name, "");
  EXPECT_EQ(installed().choose(json(R"({"runtimeClassName": "runc"})")).value().name, "runc");
}

TEST(Runtimes, OneThatCannotBeHadIsRefusedWithTheWayToGetIt) {
  const auto refusal = [](Programs programs, std::string_view name) {
    return Runtimes::of(std::move(programs), name).error().message;
  };
  EXPECT_NE(refusal({}, "runc").find("put it on PATH"), std::string::npos);
  EXPECT_NE(refusal({"", "/runsc", "  -root string\n"}, "gvisor").find("July 2024"),
            std::string::npos);
  EXPECT_NE(refusal({}, "kata").find("native, runc, gvisor and gvisor-net"), std::string::npos);
  EXPECT_FALSE(Runtimes().choose(json(R"({"runtimeClassName": "gvisor"})")));
}

TEST(Runtimes, SetuidIsAskedForOnlyWhereRunscHasIt) {
  const auto asks = [](const Runtimes& runtimes) {
    return std::ranges::count(runtimes.choose(json("{}")).value().flags, "--allow-suid") == 1;
  };
  EXPECT_FALSE(asks(installed("gvisor")));
  EXPECT_TRUE(installed().summary().ends_with("no sudo"));
  EXPECT_TRUE(asks(installed("gvisor", "  -allow-suid\n  -net-disconnect-ok\n")));
}

TEST(Runtimes, AnOldSystrapIsAvoidedUnlessAskedFor) {
  const auto uses_systrap = [](const char* flags, std::string_view asked) {
    const auto runtimes = Runtimes::of({"", "/runsc", flags}, "gvisor", asked).value();
    return std::ranges::count(runtimes.choose(json("{}")).value().flags, "--platform=systrap") == 1;
  };
  EXPECT_FALSE(uses_systrap(kFlagsOf2024, ""));
  EXPECT_TRUE(uses_systrap(kFlagsOf2024, "systrap"));
  EXPECT_TRUE(uses_systrap("  -net-disconnect-ok\n  -systrap-disable-fast-path\n", ""));
}

TEST(Runtimes, NameTheFieldThatTheyCannotHonour) {
  const struct {
    const char* spec;
    const char* field;
    bool runc_can;
  } cases[] = {
      {R"({"hostPID": true})", "spec.hostPID", false},
      {R"({"shareProcessNamespace": true})", "spec.shareProcessNamespace", false},
      {R"({"hostNetwork": true})", "spec.hostNetwork", true},
      {R"({"containers": [{}, {}]})", "spec.containers[1]", true},
      {R"({"initContainers": [{}, {"restartPolicy": "Always"}]})", "spec.initContainers[1]", true},
      {R"({"containers": [{"securityContext": {"privileged": true}}]})", "spec.containers[]", true},
  };
  for (const auto& row : cases) {
    const auto refused = installed("gvisor").choose(json(row.spec));
    ASSERT_FALSE(refused) << row.spec;
    EXPECT_TRUE(refused.error().message.starts_with(row.field)) << refused.error().message;
    EXPECT_EQ(installed("runc").choose(json(row.spec)).has_value(), row.runc_can) << row.spec;
    EXPECT_TRUE(succeeds(installed().choose(json(row.spec))));
  }
}

TEST(OciConfig, OnlyRootHoldsCapabilities) {
  const ProcessSpec process{.groups = {9}, .capabilities = 1};
  const Json user = process_config(process, {.uid = 5, .groups = {6}, .home = "/h"});
  EXPECT_EQ(JsonView(user)["capabilities"].json(),
            json(R"({"bounding": ["CAP_CHOWN"], "effective": [], "permitted": []})"));
  EXPECT_EQ(to_json(JsonView(user)["user"]["additionalGids"].json()), "[6,9]");
  EXPECT_EQ(JsonView(user)["env"].json(), json(R"(["HOME=/h"])"));
  EXPECT_EQ(JsonView(Json(process_config(process, {})))["capabilities"]["effective"].items().size(),
            1U);
}

TEST(OciConfig, GvisorKeepsTmpOnTheDiskUnlessAVolumeIsThere) {
  RunRequest request{.mounts = {{.kind = MountSpec::Kind::kFiles, .target = "/a"}}};
  auto mounts = submounts_of(request);
  ASSERT_EQ(mounts.size(), 2U);
  EXPECT_EQ(mounts[0].target, "/tmp");
  EXPECT_TRUE(mounts[1].read_only);
  request.mounts[0].target = "//tmp/";
  EXPECT_EQ(submounts_of(request).size(), 1U);
}

TEST(OciConfig, ALogGivesItsErrorsAndNoStackTrace) {
  EXPECT_EQ(errors_in(R"({"level":"warning","msg":"no"}
not JSON
{"level":"error","msg":"one\ngoroutine 1"}
{"level":"error","msg":"two"})"),
            "one; two");
}

TEST(RuntimeCommands, OneThatHangsIsKilled) {
  EXPECT_EQ(run_command({"/bin/echo", "done"}).value().output, "done\n");
  EXPECT_TRUE(run_command({"/bin/sleep", "600"}, 10ms).failed_with(Code::kTimeout));
}

}  // namespace
}  // namespace sandbar::node::oci

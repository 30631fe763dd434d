#include "executor/container_plan.h"

#include <gtest/gtest.h>

namespace sandbar::executor {
namespace {

Json json(std::string_view text) { return parse_json(text).value(); }

class ContainerPlan : public testing::Test {
 protected:
  [[nodiscard]] Result<Json> plan(std::string_view security = "{}") const {
    const Json asked = json(fmt::format(
        R"({{"name":"t","podTemplateSpec":{{"spec":{{"containers":[
             {{"image":"i","securityContext":{}}}]}}}}}})",
        security));
    const tasks::Record task{.spec = tasks::Spec::parse(asked).value(), .id = "id"};
    TRY(check_container_task(task.spec));
    return plan_creation(task, pod, {"/run/cri.sock", "/data/tasks"}, "main");
  }

  [[nodiscard]] std::string refusal(std::string_view security = "{}") const {
    const auto planned = plan(security);
    return planned ? "none" : planned.error().message;
  }

  [[nodiscard]] Json confinement(std::string_view security = "{}") const {
    return JsonView(plan(security).value())["config"]["linux"]["security_context"].json();
  }

  Json& mains_security() { return place(pod.containers[0], {"linux", "security_context"}); }

  PodFacts pod{"sandbox",
               json(R"({"metadata":{"uid":"u"}})"),
               {json(R"({"metadata":{"name":"app"},
                   "mounts":[{"container_path":"/work","host_path":"/pods/u/work","readonly":true},
                             {"container_path":"/dev/termination-log","host_path":"/pods/u/log"}],
                   "linux":{"resources":{"memory_limit_in_bytes":5},
                            "security_context":{"run_as_user":{"value":7},"no_new_privs":true,
                              "readonly_rootfs":true,"seccomp":{},
                              "capabilities":{"add_capabilities":["NET_RAW"]}}}})"),
                json(R"({"metadata":{"name":"executor"},
                   "mounts":[{"container_path":"/run/cri.sock","host_path":"/run/containerd/c.sock"},
                             {"container_path":"/data","host_path":"/pods/u/data"}],
                   "linux":{"security_context":{"namespace_options":{"pid":1}}}})")}};
};

TEST_F(ContainerPlan, ATaskHasTheMainContainersRightsLimitsAndMounts) {
  const Json planned = plan().value();
  const JsonView config = JsonView(planned)["config"];
  EXPECT_EQ(config["linux"].json(), JsonView(pod.containers[0])["linux"].json());
  EXPECT_EQ(config["mounts"].json(),
            json(R"([{"container_path":"/work","host_path":"/pods/u/work","readonly":true}])"));
  EXPECT_EQ(JsonView(planned)["sandbox_config"]["log_directory"].text(), "/pods/u/data/tasks/t");
}

TEST_F(ContainerPlan, ATaskCannotWidenThem) {
  for (const char* more :
       {R"({"runAsUser":0})", R"({"runAsUser":8})", R"({"runAsGroup":0})",
        R"({"capabilities":{"add":["SYS_ADMIN"]}})", R"({"capabilities":{"add":["ALL"]}})",
        R"({"allowPrivilegeEscalation":true})", R"({"readOnlyRootFilesystem":false})"}) {
    EXPECT_TRUE(plan(more).failed_with(Code::kForbidden)) << more;
  }
  EXPECT_EQ(refusal(R"({"runAsUser":7,"capabilities":{"add":["NET_RAW"]}})"), "none");
}

TEST_F(ContainerPlan, ATaskCanNarrowThemAndIsNeverPrivileged) {
  mains_security() = json(
      R"({"run_as_user":{},"privileged":true,"capabilities":{"add_capabilities":["NET_RAW"]}})");
  EXPECT_EQ(confinement(), json(R"({"capabilities":{"add_capabilities":["NET_RAW"]}})"));
  EXPECT_EQ(confinement(R"({"runAsUser":9,"capabilities":{"drop":["ALL"]},
                            "allowPrivilegeEscalation":false,"readOnlyRootFilesystem":true})"),
            json(R"({"capabilities":{"add_capabilities":[],"drop_capabilities":["ALL"]},
                     "run_as_user":{"value":9},"no_new_privs":true,"readonly_rootfs":true})"));
}

TEST_F(ContainerPlan, AUserKnownByNameIsNotRoot) {
  mains_security() = json(R"({"run_as_username":"app"})");
  EXPECT_EQ(confinement(), mains_security());
  EXPECT_TRUE(plan(R"({"runAsUser":0})").failed_with(Code::kForbidden));
}

TEST_F(ContainerPlan, NothingRunsWhereAWorkloadCouldReachTheSocketOrTheData) {
  const Json main = pod.containers[0];
  for (const char* source : {"/", "/var/run", "/run/containerd/", "/run/containerd/c.sock",
                             "/pods/u/data", "/pods/u/data/tasks/t"}) {
    pod.containers[0] = main;
    place_array(pod.containers[0], {"mounts"})
        .emplace_back(JsonObject{{"container_path", "/x"}, {"host_path", source}});
    EXPECT_NE(refusal().find("sees the CRI socket"), std::string::npos) << source;
  }
  pod.containers[0] = main;
  erase(pod.containers[1], {"linux"});
  EXPECT_NE(refusal().find("shareProcessNamespace"), std::string::npos);
}

TEST_F(ContainerPlan, AmongSeveralContainersTheMainOneMustBeNamed) {
  pod.containers.push_back(json(R"({"metadata":{"name":"other"}})"));
  EXPECT_TRUE(plan().failed_with(Code::kNotFound));
  place(pod.containers[0], {"metadata", "name"}) = "main";
  EXPECT_EQ(confinement(), mains_security());
}

}  // namespace
}  // namespace sandbar::executor

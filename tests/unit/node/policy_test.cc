#include "node/policy.h"

#include "node/spec/resources.h"
#include "support/helpers.h"

namespace sandbar::node {
namespace {

// Both arguments are fields in JSON, each with a comma after it.
Json spec_with(std::string_view pod_fields, std::string_view container_fields = {}) {
  return json(fmt::format(R"({{{} "containers": [{{{} "name": "a", "image": "b"}}]}})", pod_fields,
                          container_fields));
}

TEST(PodPolicy, TakesWhatChangesNothingOnOneMachine) {
  const Json spec = spec_with(
      R"("nodeSelector": {"a": "b"}, "tolerations": [{}], "dnsPolicy": "ClusterFirst",
         "hostNetwork": false, "automountServiceAccountToken": false, "nodeName": "local",)",
      R"("imagePullPolicy": "Always", "ports": [{"containerPort": 80}], "tty": false,
         "terminationMessagePath": "/dev/termination-log",)");
  EXPECT_TRUE(succeeds(check_pod_spec(spec, {})));
}

TEST(PodPolicy, NeedsTheOperatorForTheHost) {
  const struct {
    Json spec;
    const char* flag;
    bool Policy::* permission;
  } cases[] = {
      {spec_with(R"("volumes": [{"name": "v", "hostPath": {"path": "/a"}}],)"), "hostPath",
       &Policy::host_path},
      {spec_with("", R"("securityContext": {"privileged": true},)"), "privileged",
       &Policy::privileged},
      {spec_with("", R"("securityContext": {"capabilities": {"add": ["CAP_SYS_ADMIN"]}},)"),
       "privileged", &Policy::privileged},
      {spec_with(R"("initContainers": [{"securityContext": {"capabilities": {"add": ["all"]}}}],)"),
       "privileged", &Policy::privileged},
      {spec_with(R"("hostNetwork": true,)"), "hostNamespaces", &Policy::host_namespaces},
      {spec_with(R"("hostPID": true,)"), "hostNamespaces", &Policy::host_namespaces},
      {spec_with(R"("hostIPC": true,)"), "hostNamespaces", &Policy::host_namespaces},
      {spec_with(R"("hostUsers": true,)"), "hostNamespaces", &Policy::host_namespaces},
  };
  for (const auto& row : cases) {
    Policy all_others{true, true, true};
    all_others.*row.permission = false;
    EXPECT_TRUE(fails(check_pod_spec(row.spec, all_others), Code::kForbidden,
                      fmt::format("--allow {}", row.flag)));
    Policy only_that;
    only_that.*row.permission = true;
    EXPECT_TRUE(succeeds(check_pod_spec(row.spec, only_that)));
  }
}

TEST(PodPolicy, RefusesByNameWhatItCannotHonour) {
  const struct {
    const char* pod;
    const char* container;
    const char* named;
  } cases[] = {
      {R"("nodeName": "other",)", "", "spec.nodeName"},
      {R"("securityContext": {"sysctls": [{}]},)", "", "securityContext.sysctls"},
      {R"("securityContext": {"supplementalGroups": [65536]},)", "", "supplementalGroups[0]"},
      {R"("volumes": [{"name": "v", "nfs": {}}],)", "", "volumes[0].nfs"},
      {R"("volumes": [{"name": "v", "emptyDir": {"sizeLimit": "1Gi"}}],)", "", "sizeLimit"},
      {R"("volumes": [{"name": "v", "emptyDir": {}, "secret": {}}],)", "", "more than one source"},
      {R"("volumes": [{"secret": {"items": [{"path": "../a"}]}}],)", "", "items[0].path"},
      {R"("volumes": [{"projected": {"sources": [{"serviceAccountToken": {"path": "t"}}]}}],)", "",
       "serviceAccountToken"},
      {R"("hostAliases": [{"ip": "10.0.0.1", "hostnames": ["a\n1.2.3.4 b"]}],)", "",
       "hostnames[0]"},
      {R"("dnsConfig": {"nameservers": ["a"]},)", "", "nameservers[0]"},
      {"", R"("tty": true,)", "containers[0].tty"},
      {"", R"("restartPolicy": "Always",)", "containers[0].restartPolicy"},
      {"", R"("ports": [{"hostPort": 80}],)", "hostPort"},
      {"", R"("resources": {"limits": {"nvidia.com/gpu": 1}},)", "nvidia.com/gpu"},
      {"", R"("resources": {"limits": {"memory": "1Ki"}},)", "memory must be from 4Mi"},
      {"", R"("resources": {"limits": {"ephemeral-storage": "2Ti"}},)", "ephemeral-storage"},
      {"", R"("securityContext": {"capabilities": {"drop": ["FLY"]}},)", "FLY"},
      {"", R"("securityContext": {"seccompProfile": {"type": "Unconfined"}},)", "seccompProfile"},
      {"", R"("volumeMounts": [{"mountPath": "/a", "subPath": "b/../.."}],)", "subPath"},
      {"", R"("volumeMounts": [{"mountPath": "/a/.."}],)", "mountPath"},
      {"", R"("env": [{"valueFrom": {"fieldRef": {"fieldPath": "spec.x"}}}],)", "fieldPath"},
      {"", R"("livenessProbe": {"grpc": {}},)", "livenessProbe.grpc"},
      {"", R"("startupProbe": {},)", "exactly one"},
      {"", R"("readinessProbe": {"tcpSocket": {"port": "web"}},)", "tcpSocket.port"},
      {"", R"("readinessProbe": {"httpGet": {"port": 1, "host": "example"}},)", "httpGet.host"},
  };
  for (const auto& row : cases) {
    EXPECT_TRUE(fails(check_pod_spec(spec_with(row.pod, row.container), {true, true, true}),
                      Code::kInvalid, row.named))
        << row.named;
  }
}

TEST(ClaimPolicy, TakesOnlyWhatAFolderCanBe) {
  EXPECT_TRUE(succeeds(check_claim_spec(json(R"({"volumeMode": "Filesystem"})"))));
  EXPECT_TRUE(fails(check_claim_spec(json(R"({"volumeMode": "Block"})")), Code::kInvalid));
  EXPECT_TRUE(fails(check_claim_spec(json(R"({"dataSource": {"name": "a"}})")), Code::kInvalid,
                    "dataSource"));
}

TEST(Resources, DefaultsYieldToALargerRequest) {
  const Limits limits =
      limits_of(json(R"({"resources": {"requests": {"memory": "3Gi", "cpu": "100m"}}})")).value();
  EXPECT_EQ(limits.memory_bytes, int64_t{3} << 30U);
  EXPECT_EQ(limits.cpu_millis, 2000);
  EXPECT_EQ(limits.cpu_request_millis, 100);
  EXPECT_EQ(limits.processes, 1024);
}

TEST(Resources, ThePodsDiskIsTheSumOfItsContainersLimits) {
  const char* limit = R"("resources": {"limits": {"ephemeral-storage": "8Mi"}})";
  const Json two =
      spec_with(fmt::format(R"("initContainers": [{{{}}}],)", limit), fmt::format("{},", limit));
  EXPECT_EQ(shape_of(two).value().disk_bytes, 16U << 20U);
  EXPECT_EQ(shape_of(spec_with("")).value(), Shape());
  const Json requested =
      spec_with("", R"("resources": {"requests": {"ephemeral-storage": "1Gi"}},)");
  EXPECT_EQ(shape_of(requested).value(), Shape());
}

}  // namespace
}  // namespace sandbar::node

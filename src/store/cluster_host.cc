#include "store/cluster_host.h"

#include "base/envd.h"
#include "net/http_client.h"
#include "objects/patch.h"
#include "objects/pod.h"
#include "objects/start_hook.h"
#include "store/cluster_state/probes.h"
#include "store/kube/kube_store.h"
#include "store/kube/pod_exec.h"

namespace sandbar {
namespace {

constexpr std::string_view kInstallerName = "sandbar-agent";
constexpr std::string_view kAgentFolder = "/.sandbar";
constexpr size_t kMostTunnelReplyBytes = 4096;
constexpr int kInstallerUser = 65532;

// It passes the restricted Pod Security level.
Json installer_for(JsonView container, const ClusterHost::AgentImage& image) {
  Json installer = JsonObject{
      {"name", kInstallerName}, {"image", image.name}, {"imagePullPolicy", image.pull_policy}};
  place_array(installer, {"command"}) = {"/usr/local/bin/sandbar-agent", "--install", kAgentFolder};
  place_array(installer, {"volumeMounts"})
      .emplace_back(JsonObject{{"name", kInstallerName}, {"mountPath", kAgentFolder}});
  Json& security = place(installer, {"securityContext"});
  security = JsonObject{{"runAsNonRoot", true},
                        {"runAsUser", kInstallerUser},
                        {"allowPrivilegeEscalation", false},
                        {"readOnlyRootFilesystem", true}};
  place_array(security, {"capabilities", "drop"}).emplace_back("ALL");
  place(security, {"seccompProfile", "type"}) = "RuntimeDefault";
  // With the container's own, the pod's requests, quota and class of service stay what they were.
  for (const std::string_view bound : {"requests", "limits"}) {
    for (const std::string_view resource : {"cpu", "memory"}) {
      if (const JsonView amount = container["resources"][bound][resource]; amount.present()) {
        place(installer, {"resources", bound, resource}) = amount.json();
      }
    }
  }
  return installer;
}

}  // namespace

Task<Result<net::StreamPtr>> ClusterHost::dial(PodAddress pod, uint16_t port) {
  if (pod.ip.empty()) co_return fail(Code::kNotFound, "the pod has no address");
  net::Address address{pod.ip, port};
  auto direct = co_await net::connect_to_ip(loop_, address);
  if (!direct.failed_with(Code::kRefused) || pod.agent_secret.empty() || port == envd::kPort) {
    co_return direct;
  }
  address.port = envd::kPort;
  auto tunnel = co_await net::connect_to_ip(loop_, address);
  if (!tunnel) co_return direct;
  net::RequestHead request{.method = "CONNECT", .target = fmt::format("localhost:{}", port)};
  request.headers.add(envd::kInitHeader, pod.agent_secret);
  const auto reply =
      co_await net::round_trip(**tunnel, std::move(request), "", kMostTunnelReplyBytes);
  if (reply && reply->status == 200) co_return tunnel;
  co_return direct;
}

Task<Result<>> ClusterHost::restart_container(ObjectPtr pod, std::string container,
                                              std::vector<std::string> command) {
  if (command.empty()) command = {"kill", "1"};
  return kube::exec_in_pod(client_, pod->key(), std::move(container), std::move(command));
}

Task<Result<>> ClusterHost::resize(Object pod) {
  kube::Request request{.method = "PUT",
                        .target = kube::path_of(kinds::pod(), pod.key()) + "/resize",
                        .body = to_json(pod.json()),
                        .verb = "update",
                        .resource = "pods/resize"};
  const kube::Reply reply = co_await client_.send(std::move(request));
  // Before Kubernetes 1.33 it may be absent.
  if (reply.status == 404) co_return co_await PodHost::resize(std::move(pod));
  CO_TRY(reply.body);
  co_return Result<>();
}

void ClusterHost::install_agent(Object& pod) const {
  const std::string name(pod.annotation(pod::kAgentAnnotation));
  Json installer = installer_for(find_named(pod.spec()["containers"], name), image_);
  Json& spec = place(pod.json(), {"spec"});
  place_array(spec, {"initContainers"}).push_back(std::move(installer));
  place_array(spec, {"volumes"})
      .emplace_back(JsonObject{{"name", kInstallerName}, {"emptyDir", JsonObject()}});

  const std::string agent = fmt::format("{}/sandbar-agent", kAgentFolder);
  Json hook;
  place_array(hook, {"exec", "command"}) = {agent, "--daemon"};
  for (Json& container : place_array(spec, {"containers"})) {
    if (JsonView(container)["name"].text() != name) continue;
    place_array(container, {"volumeMounts"})
        .emplace_back(
            JsonObject{{"name", kInstallerName}, {"mountPath", kAgentFolder}, {"readOnly", true}});
    route_liveness_through_agent(container, agent);
    // Beside a hook of another type, the API server refuses the pod and names the field.
    if (!put_start_hook_first(container, hook))
      merge_patch(place(container, {"lifecycle", "postStart"}), hook);
  }
}

}  // namespace sandbar

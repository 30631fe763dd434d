#include "node/policy.h"

#include <arpa/inet.h>

#include <algorithm>
#include <array>

#include "base/file.h"
#include "node/launcher/requests.h"
#include "node/spec/capabilities.h"
#include "node/spec/environment.h"
#include "node/spec/resources.h"
#include "objects/names.h"
#include "objects/pod.h"
#include "objects/quantity.h"
#include "objects/volume_mounts.h"

namespace sandbar::node {
namespace {

constexpr size_t kMostContainers = 32;
constexpr size_t kMostMounts = 128;

// A value, and how to name it in a refusal.
struct Field {
  JsonView value;
  std::string path;

  Field operator[](std::string_view name) const {
    return {value[name], fmt::format("{}.{}", path, name)};
  }
  [[nodiscard]] std::vector<Field> items() const {
    std::vector<Field> fields;
    for (const JsonView item : value.items()) {
      fields.push_back({item, fmt::format("{}[{}]", path, fields.size())});
    }
    return fields;
  }
  // Neither absent, nor false, nor empty.
  [[nodiscard]] bool asks() const {
    const Json& json = value.json();
    return value.flag() || json.is_number() || !value.text().empty() || !value.items().empty() ||
           !value.fields().empty();
  }
  [[nodiscard]] Error refuse(std::string_view why = "this node cannot honour it") const {
    return fail(Code::kInvalid, "{}: {}", path, why);
  }
  template <class T>
  Result<> explain(const Result<T>& result) const {
    if (result) return {};
    return refuse(result.error().message);
  }
};

bool is_listed(std::string_view words, std::string_view word) {
  return std::ranges::count(split(words, ' '), word) != 0;
}

// `known` are honoured, or are hints that change nothing on one machine.
Result<> only(const Field& object, std::string_view known) {
  for (const auto& [name, value] : object.value.fields()) {
    if (!is_listed(known, name) && object[name].asks()) return object[name].refuse();
  }
  return {};
}

Result<> one_of(const Field& field, std::string_view values) {
  if (!field.asks() || is_listed(values, field.value.text())) return {};
  return field.refuse(fmt::format("this node takes only {}", values));
}

Result<> needs_root(const Field& field, const Policy& policy) {
  return policy.rootless ? field.refuse("it needs a server run as root") : Result<>();
}

Result<> allowed(const Field& field, const Policy& policy, bool permitted,
                 std::string_view permission) {
  TRY(needs_root(field, policy));
  if (permitted) return {};
  return fail(Code::kForbidden, "{}: not allowed; `sandbar serve --allow {}` allows it", field.path,
              permission);
}

Result<> check_inner_path(const Field& field) {
  if (!field.asks() || is_inner_path(field.value.text())) return {};
  return field.refuse("must be a relative path without \"..\"");
}

Result<> check_absolute(const Field& field) {
  const std::string_view path = field.value.text();
  if (path.starts_with('/') && path.find('\0') == std::string_view::npos) return {};
  return field.refuse("must be an absolute path");
}

Result<> check_ip(const Field& field) {
  in6_addr parsed{};
  const std::string text = field.value.string();
  const int family = text.find(':') == std::string::npos ? AF_INET : AF_INET6;
  if (text.find('\0') == std::string::npos && ::inet_pton(family, text.c_str(), &parsed) == 1) {
    return {};
  }
  return field.refuse("must be an IP address");
}

Result<> check_host_name(const Field& field) {
  if (!field.asks() || is_dns_subdomain(field.value.text())) return {};
  return field.refuse("must be a DNS name");
}

Result<> check_security(const Field& context, std::string_view own_fields) {
  TRY(only(context,
           fmt::format("runAsUser runAsGroup runAsNonRoot seccompProfile {}", own_fields)));
  TRY(one_of(context["seccompProfile"]["type"], "RuntimeDefault"));
  TRY(one_of(context["procMount"], "Default"));
  TRY(one_of(context["supplementalGroupsPolicy"], "Merge"));
  std::vector<Field> ids = context["supplementalGroups"].items();
  for (const char* name : {"runAsUser", "runAsGroup", "fsGroup"}) ids.push_back(context[name]);
  for (const Field& id : ids) {
    if (id.value.integer() < 0 || id.value.integer() >= kIdsPerPod) {
      return id.refuse(fmt::format("must be from 0 to {}", kIdsPerPod - 1));
    }
  }
  return {};
}

Result<> check_action(const Field& action, JsonView container) {
  if (!action.value.present()) return {};
  if (action["grpc"].value.present()) return action["grpc"].refuse();
  const int ways = static_cast<int>(action["exec"]["command"].asks()) +
                   static_cast<int>(action["httpGet"].asks()) +
                   static_cast<int>(action["tcpSocket"].asks()) +
                   static_cast<int>(action["sleep"].asks());
  if (ways != 1) return action.refuse("needs exactly one of exec.command, httpGet and tcpSocket");
  for (const Field& dialed : {action["httpGet"], action["tcpSocket"]}) {
    if (!dialed.asks()) continue;
    TRY(one_of(dialed["scheme"], "HTTP"));
    TRY(one_of(dialed["host"], "localhost 127.0.0.1"));
    TRY(dialed["port"].explain(port_of(dialed["port"].value, container)));
  }
  return {};
}

Result<> check_downward(const Field& source) {
  if (source["resourceFieldRef"].asks()) return source["resourceFieldRef"].refuse();
  const Field path = source["fieldRef"]["fieldPath"];
  if (!source["fieldRef"].asks()) return {};
  return path.explain(field_of_pod(path.value.text(), Object(), ""));
}

Result<> check_mounts(const Field& mounts) {
  if (mounts.value.items().size() > kMostMounts) {
    return mounts.refuse(fmt::format("at most {} are taken", kMostMounts));
  }
  for (const Field& mount : mounts.items()) {
    TRY(only(mount,
             "name mountPath readOnly recursiveReadOnly subPath subPathExpr "
             "mountPropagation"));
    TRY(one_of(mount["mountPropagation"], "None"));
    TRY(check_absolute(mount["mountPath"]));
    if (Path(mount.value["mountPath"].text()).lexically_normal() == "/") {
      return mount["mountPath"].refuse("cannot be the root");
    }
    TRY(check_inner_path(mount["subPath"]));
  }
  return {};
}

Result<> check_resources(const Field& container) {
  const Field resources = container["resources"];
  TRY(only(resources, "limits requests"));
  TRY(only(resources["limits"],
           fmt::format("cpu memory ephemeral-storage {}", kProcessesResource)));
  TRY(only(resources["requests"], "cpu memory ephemeral-storage"));
  return container.explain(limits_of(container.value));
}

Result<> check_container(const Field& container, const Policy& policy, bool init) {
  TRY(only(container,
           fmt::format("name image imagePullPolicy command args workingDir ports env envFrom "
                       "resources resizePolicy volumeMounts livenessProbe readinessProbe "
                       "startupProbe lifecycle terminationMessagePath terminationMessagePolicy "
                       "securityContext{}",
                       init ? " restartPolicy" : "")));
  TRY(one_of(container["restartPolicy"], "Always"));
  // Their defaults are in every manifest that was saved from a cluster.
  TRY(one_of(container["terminationMessagePath"], "/dev/termination-log"));
  TRY(one_of(container["terminationMessagePolicy"], "File"));
  if (container["workingDir"].asks()) TRY(check_absolute(container["workingDir"]));
  TRY(check_resources(container));
  TRY(check_mounts(container["volumeMounts"]));
  for (const Field& port : container["ports"].items()) {
    if (port["hostPort"].value.integer() != 0) return port["hostPort"].refuse();
  }
  for (const Field& variable : container["env"].items()) {
    TRY(check_downward(variable["valueFrom"]));
    TRY(only(variable["valueFrom"], "fieldRef configMapKeyRef secretKeyRef"));
  }
  const Field hooks = container["lifecycle"];
  TRY(only(hooks, "postStart preStop"));
  for (const Field& action : {container["livenessProbe"], container["readinessProbe"],
                              container["startupProbe"], hooks["postStart"], hooks["preStop"]}) {
    TRY(check_action(action, container.value));
  }

  const Field security = container["securityContext"];
  TRY(check_security(security,
                     "capabilities privileged readOnlyRootFilesystem "
                     "allowPrivilegeEscalation procMount"));
  const auto capabilities = capabilities_of(security.value);
  TRY(security["capabilities"].explain(capabilities));
  if (!needs_privilege(*capabilities)) return {};
  return allowed(security["privileged"].asks() ? security["privileged"] : security["capabilities"],
                 policy, policy.privileged, "privileged");
}

Result<> check_file_items(const Field& source) {
  for (const Field& item : source["items"].items()) {
    if (!item["path"].asks()) return item["path"].refuse("is required");
    TRY(check_inner_path(item["path"]));
    TRY(check_downward(item));
  }
  return {};
}

Result<> check_volume(const Field& volume, const Policy& policy) {
  constexpr std::string_view kSources =
      "name emptyDir persistentVolumeClaim configMap secret downwardAPI projected hostPath";
  for (const auto& [name, value] : volume.value.fields()) {
    if (!is_listed(kSources, name)) return volume[name].refuse();
  }
  if (volume.value.fields().size() > 2) return volume.refuse("has more than one source");

  const Field scratch = volume["emptyDir"];
  TRY(one_of(scratch["medium"], "Memory"));
  if (scratch["sizeLimit"].asks()) {
    TRY(scratch["sizeLimit"].explain(quantity_units(scratch["sizeLimit"].value)));
    if (!scratch["medium"].asks()) {
      return scratch["sizeLimit"].refuse(
          "a volume on disk shares the pod's limit: set resources.limits.ephemeral-storage");
    }
  }
  std::vector<Field> holders = volume["projected"]["sources"].items();
  for (const Field& holder : holders) TRY(only(holder, "configMap secret downwardAPI"));
  holders.push_back(volume);
  for (const Field& holder : holders) {
    for (const char* kind : {"configMap", "secret", "downwardAPI"}) {
      TRY(check_file_items(holder[kind]));
    }
  }

  const Field host = volume["hostPath"];
  if (!host.value.present()) return {};
  TRY(allowed(host, policy, policy.host_path, "hostPath"));
  TRY(check_absolute(host["path"]));
  return one_of(host["type"],
                "Directory DirectoryOrCreate File FileOrCreate Socket CharDevice BlockDevice");
}

// What goes into /etc/hosts and /etc/resolv.conf cannot start a line of its own.
Result<> check_names(const Field& spec) {
  if (spec["hostname"].asks() && !is_dns_label(spec["hostname"].value.text())) {
    return spec["hostname"].refuse("must be a DNS label");
  }
  for (const Field& alias : spec["hostAliases"].items()) {
    TRY(check_ip(alias["ip"]));
    for (const Field& name : alias["hostnames"].items()) TRY(check_host_name(name));
  }
  const Field dns = spec["dnsConfig"];
  TRY(only(dns, "nameservers searches options"));
  for (const Field& server : dns["nameservers"].items()) TRY(check_ip(server));
  for (const Field& domain : dns["searches"].items()) TRY(check_host_name(domain));
  for (const Field& option : dns["options"].items()) {
    TRY(check_host_name(option["name"]));
    TRY(check_host_name(option["value"]));
  }
  return {};
}

}  // namespace

Result<> check_pod_spec(JsonView spec, const Policy& policy) {
  const Field pod{spec, "spec"};
  TRY(only(pod,
           "containers initContainers volumes restartPolicy terminationGracePeriodSeconds "
           "hostNetwork hostPID hostIPC hostUsers securityContext hostname hostAliases dnsPolicy "
           "dnsConfig nodeName nodeSelector affinity tolerations topologySpreadConstraints "
           "schedulerName priority priorityClassName preemptionPolicy overhead os "
           "imagePullSecrets enableServiceLinks serviceAccount serviceAccountName "
           "shareProcessNamespace runtimeClassName"));
  if (pod["shareProcessNamespace"].asks() && pod["hostPID"].asks()) {
    return pod["shareProcessNamespace"].refuse("it cannot be set together with hostPID");
  }
  if (pod["shareProcessNamespace"].asks()) TRY(needs_root(pod["shareProcessNamespace"], policy));
  TRY(one_of(pod["nodeName"], pod::kEmbeddedNode));
  TRY(one_of(pod["os"]["name"], "linux"));
  for (const char* name : {"hostNetwork", "hostPID", "hostIPC", "hostUsers"}) {
    if (pod[name].asks()) TRY(allowed(pod[name], policy, policy.host_namespaces, "hostNamespaces"));
  }
  TRY(check_security(pod["securityContext"],
                     "fsGroup fsGroupChangePolicy supplementalGroups supplementalGroupsPolicy"));
  TRY(check_names(pod));
  if (containers_of(spec).size() > kMostContainers) {
    return pod["containers"].refuse(fmt::format("at most {} are taken", kMostContainers));
  }
  for (const Field& one : pod["initContainers"].items()) TRY(check_container(one, policy, true));
  for (const Field& one : pod["containers"].items()) TRY(check_container(one, policy, false));
  for (const Field& volume : pod["volumes"].items()) TRY(check_volume(volume, policy));
  return pod.explain(shape_of(spec));
}

Result<> check_claim_spec(JsonView spec) {
  const Field claim{spec, "spec"};
  TRY(only(claim, "accessModes resources storageClassName volumeMode"));
  for (const Field& mode : claim["accessModes"].items()) {
    TRY(one_of(mode, "ReadWriteOnce ReadOnlyMany ReadWriteMany"));
  }
  TRY(only(claim["resources"], "requests"));
  return one_of(claim["volumeMode"], "Filesystem");
}

Result<> check_volume_spec(JsonView spec, const Policy& policy) {
  const Field volume{spec, "spec"};
  // There is one node, so its nodeAffinity says nothing.
  TRY(only(volume,
           "accessModes capacity hostPath local nodeAffinity persistentVolumeReclaimPolicy "
           "storageClassName volumeMode"));
  TRY(one_of(volume["persistentVolumeReclaimPolicy"], "Retain"));
  TRY(volume.explain(check_mountable(spec)));
  const Field source = volume[spec["local"].present() ? "local" : "hostPath"];
  TRY(allowed(source, policy, policy.host_path, "hostPath"));
  return check_absolute(source["path"]);
}

}  // namespace sandbar::node

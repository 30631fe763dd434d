#include "controllers/agentsandbox/children.h"

#include <map>
#include <set>

#include "base/runtime_protocol.h"
#include "controllers/agent.h"
#include "controllers/pods.h"
#include "controllers/restore.h"
#include "objects/agentsandbox.h"
#include "objects/patch.h"
#include "objects/pod.h"

namespace sandbar::agentsandbox {
namespace {

bool is_reserved_on_pods(std::string_view key) {
  return key.starts_with("agents.x-k8s.io/") || key.starts_with("extensions.agents.x-k8s.io/") ||
         key == "opentelemetry.io/trace-context" || key == pod::kAgentAnnotation ||
         key == state::kRestoreAnnotation || key == state::kRestoreLevelAnnotation;
}

// The pod records the keys that were copied, so that one which leaves the template leaves the pod.
void copy_keys(Object& pod, JsonView metadata, std::string_view field) {
  const std::string record = fmt::format("agents.x-k8s.io/propagated-{}", field);
  const std::string copied(pod.annotation(record));
  for (const std::string_view key : split(copied, ',')) {
    if (!is_reserved_on_pods(key) && !metadata[field][key].present()) {
      erase(pod.json(), {"metadata", field, key});
    }
  }
  std::vector<std::string> keys;
  for (const auto& [key, value] : metadata[field].string_map()) {
    if (is_reserved_on_pods(key)) continue;
    place(pod.json(), {"metadata", field, key}) = value;
    keys.push_back(key);
  }
  if (const std::string now = join(keys, ","); now != copied) pod.set_annotation(record, now);
}

void put_label(Object& pod, std::string_view name, std::string_view value) {
  if (value.empty()) {
    erase(pod.json(), {"metadata", "labels", name});
  } else {
    pod.set_label(name, value);
  }
}

std::string_view known_creator(std::string_view name) {
  const bool known =
      name.empty() || name == "go-client" || name == "python-client" || name == "controller";
  return known ? name : "unknown";
}

void turn_runtime_on(Json& spec, std::string_view agent, std::string_view value) {
  for (Json& container : place_array(spec, {"containers"})) {
    if (JsonView(container)["name"].text() != agent) continue;
    JsonArray& env = place_array(container, {"env"});
    erase_named(env, runtime_protocol::kVariable);
    env.emplace_back(JsonObject{{"name", runtime_protocol::kVariable}, {"value", value}});
  }
}

JsonArray service_ports(JsonView pod) {
  std::map<std::pair<int64_t, std::string>, std::string> names;
  std::set<std::string> used;
  for (const std::string_view list : {"containers", "initContainers"}) {
    for (const JsonView container : pod[list].items()) {
      if (list == "initContainers" && container["restartPolicy"].text() != "Always") continue;
      for (const JsonView port : container["ports"].items()) {
        const int64_t number = port["containerPort"].integer();
        if (number == 0) continue;
        std::string& name = names[{number, std::string(port["protocol"].text("TCP"))}];
        const std::string given = port["name"].string();
        if (name.empty() && !given.empty() && used.insert(given).second) name = given;
      }
    }
  }
  JsonArray ports;
  for (auto& [key, name] : names) {
    const auto& [number, protocol] = key;
    const std::string plain = fmt::format("p-{}-{}", number, to_lower(protocol));
    for (int attempt = 1; name.empty(); ++attempt) {
      const std::string candidate = attempt == 1 ? plain : fmt::format("{}-{}", plain, attempt);
      if (used.insert(candidate).second) name = candidate;
    }
    ports.emplace_back(JsonObject{
        {"name", name}, {"protocol", protocol}, {"port", number}, {"targetPort", number}});
  }
  return ports;
}

}  // namespace

Cache& children_of_kind(Caches& caches, const Kind& kind) {
  return caches.labelled(kind, kNameHashLabel);
}

Result<> check_ownership(const Object& child, const Object& sandbox) {
  if (child.controlled_by(sandbox)) return {};
  const std::string_view kind = child["kind"].text();
  const std::string noun = kind == "PersistentVolumeClaim" ? "PVC" : to_lower(kind);
  if (const JsonView owner = child.controller(); owner.present()) {
    return fail(Code::kForbidden, "{} {} is owned by {}/{} (UID: {}), not by sandbox {}", noun,
                quote(child.name()), owner["kind"].text(), owner["name"].text(),
                owner["uid"].text(), quote(sandbox.name()));
  }
  if (child.label(kAdoptableLabel) != "true" &&
      child.label(kNameHashLabel) != name_hash(sandbox.name())) {
    return fail(Code::kForbidden,
                "cannot adopt unowned {} {}: missing required pool authorization label ({}) or "
                "sandbox tracking label ({})",
                noun, quote(child.name()), quote(kAdoptableLabel), quote(kNameHashLabel));
  }
  if (const std::string_view address = child.spec()["clusterIP"].text();
      !address.empty() && address != "None") {
    return fail(Code::kForbidden,
                "cannot adopt service {}: ClusterIP is {} (expected \"None\", field is immutable)",
                quote(child.name()), quote(address));
  }
  return {};
}

void take_ownership(Object& child, const Object& sandbox) {
  child.set_label(kNameHashLabel, name_hash(sandbox.name()));
  if (child.controlled_by(sandbox)) return;
  const JsonArray others = child.metadata()["ownerReferences"].items();
  child.set_controller(sandbox);
  for (const JsonView other : others) {
    if (other["uid"].text() == sandbox.uid()) continue;
    place_array(child.json(), {"metadata", "ownerReferences"}).push_back(other.json());
  }
}

Object make_pod(const Object& sandbox, const Context& context) {
  Object pod = kinds::pod().make(sandbox.key());
  take_ownership(pod, sandbox);
  copy_pod_metadata(pod, sandbox);
  Json& spec = place(pod.json(), {"spec"});
  spec = sandbox.spec()["podTemplate"]["spec"].json();
  attach_volume_claims(spec, sandbox, sandbox.spec()["volumeClaimTemplates"]);
  Origin origin{PauseRecord::of(sandbox).checkpoint, resumes_cold(sandbox)};
  if (origin.checkpoint.empty()) origin = Origin::in(sandbox.spec()["podTemplate"]["metadata"]);
  start_from(pod, origin, context.pods);
  // On a cluster it is the agent that freezes, saves and restores.
  const bool keeps_state = !origin.checkpoint.empty() ||
                           option_of(sandbox, kPauseLevelAnnotation).text("stop") != "stop";
  const std::string_view agent =
      agent_container_of(sandbox, keeps_state || context.pods.agent_by_default());
  if (agent.empty()) return pod;
  const JsonView port = option_of(sandbox, kRuntimePortOption);
  turn_runtime_on(spec, agent, port.text(runtime_protocol::kGatewayOnly));
  add_agent(context.pods, pod, agent, context.vault.init_secret(sandbox));
  return pod;
}

void copy_pod_metadata(Object& pod, const Object& sandbox) {
  for (const std::string_view field : {"labels", "annotations"}) {
    copy_keys(pod, sandbox.spec()["podTemplate"]["metadata"], field);
  }
  // A NetworkPolicy selects by the template's label, so a bare Sandbox cannot choose it.
  const bool pooled = is_pooled(sandbox);
  const bool claimed = is_controlled_by_a(sandbox, claim_kind());
  put_label(pod, kPoolLabel, pooled ? sandbox.label(kPoolLabel) : "");
  put_label(pod, kTemplateLabel, pooled || claimed ? sandbox.label(kTemplateLabel) : "");
  put_label(pod, kClaimLabel, claimed ? sandbox.label(kClaimLabel) : "");
  put_label(pod, kCreatedByLabel, known_creator(sandbox.label(kCreatedByLabel)));
}

PodAddress address_of_pod(const Object& pod, const Object& sandbox, const Vault& vault) {
  return {std::string(pod.uid()), pod.status()["podIP"].string(),
          agent_container_in(pod).present() ? vault.init_secret(sandbox) : ""};
}

Object make_volume_claim(const Object& sandbox, JsonView claim_template) {
  Object claim = volume_claim_for(sandbox, claim_template);
  for (const std::string_view field : {"labels", "annotations"}) {
    if (const JsonView entries = claim_template["metadata"][field]; entries.present()) {
      place(claim.json(), {"metadata", field}) = entries.json();
    }
  }
  take_ownership(claim, sandbox);
  return claim;
}

Object make_service(const Object& sandbox) {
  Object service = service_kind().make(sandbox.key());
  place(service.json(), {"spec", "clusterIP"}) = "None";
  take_ownership(service, sandbox);
  aim_service(service, sandbox);
  return service;
}

void aim_service(Object& service, const Object& sandbox) {
  place(service.json(), {"spec", "selector"}) =
      JsonObject{{kNameHashLabel, name_hash(sandbox.name())}};
  if (!sandbox.spec()["service"].flag()) return;
  JsonArray ports = service_ports(sandbox.spec()["podTemplate"]["spec"]);
  // Others may add fields to a port, such as appProtocol.
  const auto same = [](JsonView wanted, JsonView present) {
    return std::ranges::all_of(wanted.fields(), [&](const auto& field) {
      return present[field.key()].json() == field.value();
    });
  };
  if (!std::ranges::equal(ports, service.spec()["ports"].items(), same)) {
    place(service.json(), {"spec", "ports"}) = std::move(ports);
  }
}

}  // namespace sandbar::agentsandbox

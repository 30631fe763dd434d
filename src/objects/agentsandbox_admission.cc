#include <set>

#include "objects/admission.h"
#include "objects/agentsandbox.h"
#include "objects/names.h"
#include "objects/patch.h"

namespace sandbar::agentsandbox {
namespace {

// These work on copies, so that the stored template stays as its author wrote it.
Result<> check_volume_claims(JsonView claims) {
  size_t index = 0;
  for (const JsonView claim : claims.items()) {
    const std::string path = fmt::format("spec.volumeClaimTemplates[{}]", index++);
    TRY(admit_labels_and_annotations(claim["metadata"], path + ".metadata"));
    Json spec = claim["spec"].json();
    TRY(admit_volume_claim_spec(spec, path + ".spec"));
  }
  return {};
}

Result<> check_pod_blueprint(JsonView spec) {
  Json pod = spec["podTemplate"]["spec"].json();
  std::set<std::string_view> names;
  for (const JsonView claim : spec["volumeClaimTemplates"].items()) {
    const std::string_view name = claim["metadata"]["name"].text();
    if (!is_dns_label(name) || !names.insert(name).second) {
      return fail(Code::kInvalid,
                  "spec.volumeClaimTemplates: {} must be a volume's name, and be used once",
                  quote(name));
    }
  }
  // A claim may bring the volumes that its template mounts.
  if (spec["volumeClaimTemplatesPolicy"].text("Disallowed") != "Disallowed") {
    for (const std::string_view list : {"initContainers", "containers"}) {
      for (const JsonView container : spec["podTemplate"]["spec"][list].items()) {
        for (const JsonView mount : container["volumeMounts"].items()) {
          names.insert(mount["name"].text());
        }
      }
    }
  }
  for (const JsonView volume : JsonView(pod)["volumes"].items()) names.erase(volume["name"].text());
  for (const std::string_view name : names) {
    place_array(pod, {"volumes"}).emplace_back(JsonObject{{"name", name}});
  }
  return admit_pod_spec(pod, "spec.podTemplate.spec");
}

}  // namespace

// What a claim's template decides is left to the controller, which reports it as upstream does.
Result<> admit(const Kind& kind, Object& object, const Object* before) {
  const JsonView spec = object.spec();
  if (&kind == &pool_kind()) {
    if (spec["replicas"].integer() <= kMostMembers) return {};
    return fail(Code::kInvalid, "spec.replicas: must be at most {}", kMostMembers);
  }
  if (&kind == &claim_kind()) return check_volume_claims(spec["volumeClaimTemplates"]);

  TRY(admit_labels_and_annotations(spec["podTemplate"]["metadata"], "spec.podTemplate.metadata"));
  if (before != nullptr && &kind == &sandbox_kind()) {
    const JsonView old = before->spec();
    if (old["volumeClaimTemplates"].json() != spec["volumeClaimTemplates"].json()) {
      return fail(Code::kInvalid, "spec: volumeClaimTemplates is immutable");
    }
    // A claim changes no pod, and should not pay to have one checked again.
    if (old["podTemplate"]["spec"].json() == spec["podTemplate"]["spec"].json()) {
      return check_options(object);
    }
  }
  TRY(check_volume_claims(spec["volumeClaimTemplates"]));
  TRY(check_pod_blueprint(spec));
  return check_options(object);
}

}  // namespace sandbar::agentsandbox

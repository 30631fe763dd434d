#include <array>

#include "objects/admission.h"
#include "objects/kruise.h"
#include "objects/kruise_changes.h"
#include "objects/kruise_pause.h"
#include "objects/names.h"
#include "objects/patch.h"
#include "objects/pod.h"
#include "objects/schema.h"
#include "objects/volume_mounts.h"

namespace sandbar::kruise {
namespace {

// Checks the shape of a pod's or a volume claim's template, apart from its spec.
Result<> check_template_frame(Json& frame, const std::string& path) {
  static const Json kSchema = [] {
    Json schema = expand_schema(Json(JsonObject{
        {"apiVersion", "string"}, {"kind", "string"}, {"spec!", "object"}, {"status", "object"}}));
    place(schema, {"properties", "metadata"}) = kinds::metadata_schema();
    return schema;
  }();
  TRY(conform(frame, kSchema, path));
  return admit_labels_and_annotations(JsonView(frame)["metadata"], path + ".metadata");
}

Result<> refuse_keys_with(JsonView holder, std::string_view prefix, std::string_view path) {
  for (const std::string_view field : {"labels", "annotations"}) {
    for (const auto& entry : holder[field].fields()) {
      if (!entry.key().starts_with(prefix)) continue;
      return fail(Code::kInvalid, "{}.{}: the key {} is reserved", path, field, quote(entry.key()));
    }
  }
  return {};
}

bool is_mounted(JsonView pod_spec, std::string_view volume) {
  const auto mounts = [volume](JsonView container) {
    return find_named(container["volumeMounts"], volume).present();
  };
  return std::ranges::any_of(pod_spec["containers"].items(), mounts) ||
         std::ranges::any_of(pod_spec["initContainers"].items(), mounts);
}

// The names of the volumes that the templates give.
Result<std::vector<std::string>> check_claim_templates(JsonView templates) {
  std::vector<std::string> names;
  if (templates.present() && !templates.json().is_array()) {
    return fail(Code::kInvalid, "spec.volumeClaimTemplates: must be of type array");
  }
  for (Json entry : templates.items()) {
    const std::string path = fmt::format("spec.volumeClaimTemplates[{}]", names.size());
    TRY(check_template_frame(entry, path));
    TRY(admit_volume_claim_spec(place(entry, {"spec"}), path + ".spec"));
    names.push_back(JsonView(entry)["metadata"]["name"].string());
    if (!is_dns_label(names.back())) {
      return fail(Code::kInvalid, "{}.metadata.name: must be a volume's name", path);
    }
  }
  return names;
}

// Works on a copy, so that the stored template stays as its author wrote it.
Result<> check_pod_template(Json pod, const std::vector<std::string>& claimed_volumes) {
  TRY(check_template_frame(pod, "spec.template"));
  TRY(refuse_keys_with(JsonView(pod)["metadata"], kE2bPrefix, "spec.template.metadata"));
  Json& spec = place(pod, {"spec"});
  for (const std::string& name : claimed_volumes) {
    if (find_named(JsonView(spec)["volumes"], name).present()) continue;
    place_array(spec, {"volumes"}).emplace_back(JsonObject{{"name", name}});
  }
  TRY(admit_pod_spec(spec, "spec.template.spec"));
  for (const std::string& name : claimed_volumes) {
    if (is_mounted(spec, name)) continue;
    return fail(Code::kInvalid, "spec.volumeClaimTemplates: no container mounts {}", quote(name));
  }
  const std::string_view agent =
      JsonView(pod)["metadata"]["annotations"][pod::kAgentAnnotation].text();
  if (!agent.empty() && !find_named(JsonView(spec)["containers"], agent).present()) {
    return fail(Code::kInvalid, "spec.template.metadata.annotations: {} names no container: {}",
                pod::kAgentAnnotation, quote(agent));
  }
  return {};
}

Result<> check_blueprint(const Kind& kind, JsonView spec) {
  TRY_ASSIGN(const auto volumes, check_claim_templates(spec["volumeClaimTemplates"]));
  const JsonView reference = spec["templateRef"];
  if (!reference.present()) {
    if (spec["template"].present()) return check_pod_template(spec["template"].json(), volumes);
    return fail(Code::kInvalid, "spec.template{} is required",
                &kind == &kinds::sandbox_template() ? "" : " or spec.templateRef");
  }
  if (spec["template"].present()) {
    return fail(Code::kInvalid, "spec.template and spec.templateRef cannot both be given");
  }
  if (reference["kind"].text("SandboxTemplate") != "SandboxTemplate") {
    return fail(Code::kInvalid, "spec.templateRef.kind: must be SandboxTemplate");
  }
  return {};
}

bool has_same_blueprint(JsonView one, JsonView other) {
  return std::ranges::all_of(
      std::array{"template", "templateRef", "volumeClaimTemplates", "runtimes"},
      [&](const char* field) { return one[field].json() == other[field].json(); });
}

Result<> check_replicas(JsonView spec, int64_t least) {
  const int64_t replicas = spec["replicas"].integer();
  if (replicas >= least && replicas <= kMostReplicas) return {};
  return fail(Code::kInvalid, "spec.replicas: must be from {} to {}", least, kMostReplicas);
}

// A running pod would keep the limit, whatever its Sandbox said.
Result<> check_limits_kept(JsonView before, JsonView after) {
  for (const JsonView container : before["containers"].items()) {
    const std::string_view name = container["name"].text();
    const JsonView limits = find_named(after["containers"], name)["resources"]["limits"];
    for (const auto& limit : container["resources"]["limits"].fields()) {
      if (limits[limit.key()].present()) continue;
      return fail(Code::kInvalid,
                  "spec.template.spec: the container {} cannot lose its {} limit in place",
                  quote(name), quote(limit.key()));
    }
  }
  return {};
}

Result<> check_sandbox(JsonView spec, const Object* before) {
  if (before == nullptr || spec["lifecycle"].json() != before->spec()["lifecycle"].json() ||
      spec["upgradePolicy"].json() != before->spec()["upgradePolicy"].json()) {
    TRY(check_hooks(spec["lifecycle"]));
  }
  if (before != nullptr && spec["upgradePolicy"]["type"].text() == kCheckpointRestore &&
      before->spec()["template"].present() && has_started(*before)) {
    TRY(check_same_images(before->spec(), spec));
  }
  // One that is paused with its files wakes as it was, and is changed then.
  const bool has_pod = before != nullptr && (before->status()["phase"].text() == "Running" ||
                                             PauseRecord::of(*before).kept != Keep::kNothing);
  // Only the controller can compare a template with one that was referred to.
  if (!has_pod || has_same_blueprint(spec, before->spec()) ||
      spec["upgradePolicy"]["type"].present() || before->spec()["templateRef"].present()) {
    return {};
  }
  if (pod_frame_of(spec) != pod_frame_of(before->spec())) {
    return fail(Code::kInvalid, "spec: {}", kNeedsRecreate);
  }
  if (auto same = check_same_class(before->spec()["template"]["spec"], spec["template"]["spec"]);
      !same) {
    return same.error().within("spec.template.spec");
  }
  return check_limits_kept(before->spec()["template"]["spec"], spec["template"]["spec"]);
}

Result<> check_in_place_update(JsonView resources) {
  for (const auto& [bound, amounts] : resources.fields()) {
    for (const auto& amount : JsonView(amounts).fields()) {
      if (amount.key() == "cpu" || amount.key() == "memory") continue;
      return fail(
          Code::kInvalid,
          "spec.inplaceUpdate.resources.{}: only cpu and memory can change in place, not {}",
          std::string_view(bound), quote(amount.key()));
    }
  }
  return {};
}

Result<> check_claim(JsonView spec, const Object* before) {
  TRY(check_replicas(spec, 1));
  for (const JsonView runtime : spec["runtimes"].items()) {
    if (runtime["name"].text() == kAgentRuntime || runtime["name"].text() == kCsiRuntime) continue;
    return fail(
        Code::kInvalid,
        "spec.runtimes: a claim cannot add {} to a pod that is running; name it in the SandboxSet",
        quote(runtime["name"].text()));
  }
  TRY(admit_labels_and_annotations(spec, "spec"));
  for (const std::string_view prefix : {kIdLabel, kReservedLabel, kE2bPrefix, kOwnPrefix}) {
    TRY(refuse_keys_with(spec, prefix, "spec"));
  }
  if (before != nullptr && before->spec()["replicas"].json() != spec["replicas"].json()) {
    return fail(Code::kInvalid, "spec.replicas: cannot change");
  }
  for (const std::string_view field : {"claimTimeout", "waitReadyTimeout"}) {
    if (parse_duration(spec[field].text()).value() < 1s) {
      return fail(Code::kInvalid, "spec.{}: must be at least 1s", field);
    }
  }
  if (spec["skipInitRuntime"].flag() && !spec["envVars"].fields().empty()) {
    return fail(Code::kInvalid, "spec.envVars: cannot reach a sandbox with skipInitRuntime");
  }
  if (auto env = check_env(spec["envVars"]); !env) return env.error().within("spec.envVars");
  TRY(check_in_place_update(spec["inplaceUpdate"]["resources"]));
  const auto mounts = read_mounts(spec["dynamicVolumesMount"]);
  if (!mounts) return mounts.error().within("spec.dynamicVolumesMount");
  if (spec["skipInitRuntime"].flag() && !mounts->empty()) {
    return fail(Code::kInvalid, "spec.dynamicVolumesMount: cannot be made with skipInitRuntime");
  }
  return {};
}

}  // namespace

void fill_defaults(const Kind& kind, Object& object) {
  if (object.spec()["template"]["spec"].json().is_object()) {
    place(object.json(), {"spec", "template", "spec", "automountServiceAccountToken"}) = false;
  }
  if (object.spec()["volumeClaimTemplates"].json().is_array()) {
    for (Json& claim : place_array(object.json(), {"spec", "volumeClaimTemplates"})) {
      if (!JsonView(claim)["spec"].json().is_object()) continue;
      JsonObject& spec = place(claim, {"spec"}).get_object();
      spec.emplace("accessModes", JsonArray(1, Json("ReadWriteOnce")));
      spec.emplace("volumeMode", "Filesystem");
    }
  }
  if (&kind != &kinds::sandbox_set()) return;
  Json& budget = place(object.json(), {"spec", "updateStrategy", "maxUnavailable"});
  if (budget.is_null()) budget = kDefaultUpdateBudget;
}

Result<> check_patched_blueprint(JsonView after, JsonView before) {
  // A cluster may have taken the template as it was, with fields that we do not know.
  if (!check_blueprint(kinds::sandbox(), before)) return {};
  return check_blueprint(kinds::sandbox(), after);
}

Result<> check_set_sizes(JsonView spec) {
  TRY(check_replicas(spec, 0));
  for (const std::string_view strategy : {"scaleStrategy", "updateStrategy"}) {
    const JsonView amount = spec[strategy]["maxUnavailable"];
    if (!amount.present()) continue;
    const auto count = count_or_percent(amount, 1);
    if (!count) return count.error().within(fmt::format("spec.{}.maxUnavailable", strategy));
    if (*count == 0 && strategy == "scaleStrategy") {
      return fail(Code::kInvalid,
                  "spec.scaleStrategy.maxUnavailable: with 0, no member could start");
    }
  }
  return {};
}

Result<> check_env(JsonView env) {
  constexpr size_t kMostEnvBytes = size_t{96} << 10U;
  for (const auto& [name, value] : env.string_map()) {
    if (name.empty() || name.find('=') != std::string::npos ||
        (name + value).find('\0') != std::string::npos) {
      return fail(Code::kInvalid, "{} must have a name without '=', and hold no NUL", quote(name));
    }
  }
  if (to_json(env.json()).size() > kMostEnvBytes) {
    return fail(Code::kInvalid, "larger than {} KiB in all", kMostEnvBytes >> 10U);
  }
  return {};
}

Result<> admit(const Kind& kind, Object& object, const Object* before) {
  if (&kind != &kinds::sandbox() && object.name().size() > 63) {
    return fail(Code::kInvalid, "metadata.name: must be at most 63 characters, to fit in a label");
  }
  if (kind.name == "Checkpoint") return check_checkpoint(object.spec(), before);
  if (kind.name == "SandboxUpdateOps") return check_operation(object.spec(), before);
  if (&kind == &kinds::sandbox_claim()) return check_claim(object.spec(), before);
  // A null means nothing in a template, and must not make it a new revision.
  for (auto& field : place(object.json(), {"spec"}).as_object()) {
    if (before == nullptr || field.value() != before->spec()[field.key()].json())
      drop_nulls(field.value());
  }
  // A claim changes no template, and should not pay to have one checked again.
  if (before == nullptr || !has_same_blueprint(object.spec(), before->spec())) {
    TRY(check_blueprint(kind, object.spec()));
  }
  TRY(check_pause_fields(object, before));
  if (&kind == &kinds::sandbox()) return check_sandbox(object.spec(), before);
  fill_defaults(kind, object);
  return &kind == &kinds::sandbox_set() ? check_set_sizes(object.spec()) : Result<>();
}

}  // namespace sandbar::kruise

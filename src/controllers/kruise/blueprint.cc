#include "controllers/kruise/blueprint.h"

#include "controllers/agent.h"
#include "controllers/kruise/runtimes.h"
#include "controllers/pods.h"
#include "controllers/restore.h"
#include "objects/egress.h"
#include "objects/kruise.h"
#include "objects/kruise_changes.h"
#include "objects/kruise_pause.h"
#include "objects/names.h"
#include "objects/patch.h"
#include "objects/pod.h"
#include "objects/volume_mounts.h"

namespace sandbar::kruise {
namespace {

// Keys that steer Sandbar are not a template's to set.
void copy_unreserved(Object& to, JsonView metadata) {
  for (const std::string_view field : {"labels", "annotations"}) {
    for (const auto& [name, value] : metadata[field].fields()) {
      const bool allowed = name == kRecyclableAnnotation || name == kRetainAnnotation;
      if (!allowed && (name.starts_with(kPrefix) || name.starts_with(kOwnPrefix))) continue;
      place(to.json(), {"metadata", field, name}) = value;
    }
  }
}

// A pod's annotations may take 256 KiB in all.
constexpr size_t kLargestNotedBlueprint = size_t{64} << 10U;

// OpenKruise's revisions never begin with this.
constexpr std::string_view kOwnRevisionMark = "s";

std::string own_revision(const Json& blueprint) {
  return std::string(kOwnRevisionMark) + revision_of(blueprint);
}

// The signs by which templates written for OpenKruise start an envd of their own.
bool brings_envd(JsonView blueprint) {
  const JsonView spec = blueprint["template"]["spec"];
  const JsonView first = spec["containers"].at(0);
  return find_named(spec["initContainers"], "runtime").present() ||
         find_named(first["env"], "ENVD_DIR").present();
}

bool wants_own_agent(JsonView blueprint, const PodHost& host) {
  if (blueprint["template"]["metadata"]["annotations"][pod::kAgentAnnotation].present())
    return true;
  return !brings_envd(blueprint) &&
         (host.agent_by_default() || find_named(blueprint["runtimes"], kAgentRuntime).present() ||
          find_named(blueprint["runtimes"], kCsiRuntime).present());
}

}  // namespace

Result<Json> blueprint_of(const Object& source, const Cache& templates) {
  const JsonView reference = source.spec()["templateRef"];
  const JsonView paused = source.status()["pause"]["spec"];
  JsonView referred;
  if (reference.present() && reference.json() == paused["templateRef"].json()) {
    referred = paused[kPausedBlueprintField];
  }
  if (reference.present() && !referred.present()) {
    const ObjectPtr found = templates.find({std::string(source.ns()), reference["name"].string()});
    if (!found) {
      return fail(Code::kNotFound, "there is no SandboxTemplate {} in namespace {}",
                  quote(reference["name"].text()), source.ns());
    }
    referred = found->spec();
  }
  JsonObject blueprint;
  for (const std::string_view field :
       {"template", "volumeClaimTemplates", "persistentContents", "runtimes", "pauseStrategy"}) {
    const JsonView own = source.spec()[field];
    const JsonView chosen = own.present() ? own : referred[field];
    if (chosen.present()) blueprint[field] = chosen.json();
  }
  Json whole(std::move(blueprint));
  if (JsonView(whole)["template"]["spec"]["containers"].items().empty()) {
    return fail(Code::kInvalid, "spec.template.spec.containers: at least one is required");
  }
  if (reference.present() || source["kind"].text() != kinds::sandbox().name) {
    place(whole, {"template", "spec", "automountServiceAccountToken"}) = false;
  }
  return whole;
}

std::string missing_revision_alias(const Object& set, const Json& blueprint) {
  const std::string_view theirs = set.status()["updateRevision"].text();
  if (theirs.empty() || theirs.starts_with(kOwnRevisionMark) ||
      !set.annotation(kRevisionAliasAnnotation).empty() ||
      set.status()["observedGeneration"].integer() != set.generation()) {
    return {};
  }
  return fmt::format("{}={}", own_revision(blueprint), theirs);
}

std::string revision_for(const Object& source, const Json& blueprint) {
  std::string own = own_revision(blueprint);
  std::string alias = missing_revision_alias(source, blueprint);
  if (alias.empty()) alias = source.annotation(kRevisionAliasAnnotation);
  const auto [ours, theirs] = cut(alias, '=');
  return ours == own && is_label_value(theirs) ? std::string(theirs) : own;
}

Object make_sandbox(const Object& source, const Json& blueprint) {
  Object sandbox = kinds::sandbox().make({std::string(source.ns()), ""});
  place(sandbox.json(), {"metadata", "generateName"}) = fmt::format("{}-", source.name());
  place(sandbox.json(), {"spec"}) = blueprint;
  copy_unreserved(sandbox, JsonView(blueprint)["template"]["metadata"]);
  if (source["kind"].text() == kinds::sandbox_set().name) {
    sandbox.set_label(kPoolLabel, source.name());
  }
  sandbox.set_label(kTemplateLabel, source.spec()["templateRef"]["name"].text(source.name()));
  sandbox.set_label(kRevisionLabel, revision_for(source, blueprint));
  sandbox.set_label(kClaimedLabel, "false");
  if (const Origin origin = origin_of(sandbox, blueprint); !origin.checkpoint.empty()) {
    sandbox.set_annotation(kRestoreFromAnnotation, origin.checkpoint);
  }
  return sandbox;
}

Json pod_metadata_of(JsonView blueprint) {
  const JsonView metadata = blueprint["template"]["metadata"];
  Json taken = JsonObject{{"labels", metadata["labels"].fields()},
                          {"annotations", metadata["annotations"].fields()}};
  Origin().write_to(taken);  // A pod has its own, which may be a later one.
  erase(taken, {"annotations", kSavedEnvAnnotation});
  return taken;
}

std::string_view agent_container_of(JsonView blueprint) {
  const JsonView source = blueprint["template"];
  return source["metadata"]["annotations"][pod::kAgentAnnotation].text(
      source["spec"]["containers"].at(0)["name"].text());
}

bool has_agent(JsonView blueprint, const PodHost& host) {
  return !agent_container_of(blueprint).empty() &&
         (brings_envd(blueprint) || wants_own_agent(blueprint, host));
}

bool lacks_own_agent(const Object& sandbox) {
  return find_condition(sandbox.status(), kStartedCondition)["reason"].text() ==
         kWithoutAgentReason;
}

bool wants_init(const Object& sandbox) {
  return !is_pooled(sandbox) && !is_being_recycled(sandbox) &&
         sandbox.annotation(kSkipInitAnnotation) != "true";
}

std::string revision_mark(const Object& sandbox, const Json& blueprint) {
  return fmt::format("{} {}", pod_revision_of(sandbox.spec()), pod_frame_of(blueprint));
}

void mark_revision(Object& pod, const Object& sandbox, const Json& blueprint) {
  const std::string mark = revision_mark(sandbox, blueprint);
  pod.set_annotation(kPodRevisionAnnotation, mark);
  pod.set_label("pod-template-hash", cut(mark, ' ').first);
}

bool is_current(const Object& pod, const Object& sandbox) {
  const std::string_view mark = pod.annotation(kPodRevisionAnnotation);
  return mark.empty() || cut(mark, ' ').first == pod_revision_of(sandbox.spec());
}

std::string_view frame_of(const Object& pod) {
  return cut(pod.annotation(kPodRevisionAnnotation), ' ').second;
}

Result<Object> make_pod(const Object& sandbox, const Json& blueprint, JsonView recipes,
                        const Context& context) {
  const JsonView source(blueprint);
  Object pod = kinds::pod().make(sandbox.key());
  for (const Json metadata = pod_metadata_of(source);
       const auto& [field, entries] : metadata.get_object()) {
    place(pod.json(), {"metadata", field}) = entries;
  }
  pod.set_controller(sandbox);
  pod.set_label(kCreatedByLabel, "sandbox");
  if (has_egress_rules(sandbox)) pod.set_label(kEgressLabel, sandbox.uid());
  mark_revision(pod, sandbox, blueprint);
  start_from(pod, origin_of(sandbox, source), context.pods);
  if (awaits_restore(pod)) pod.set_label(kNeedsCheckpointLabel, "true");
  if (sandbox.spec()["templateRef"].present()) {
    const std::string text = to_json(blueprint);
    if (text.size() <= kLargestNotedBlueprint) pod.set_annotation(kBlueprintAnnotation, text);
  }
  if (const std::string_view life = sandbox.annotation(kLifeAnnotation); !life.empty()) {
    pod.set_annotation(kLifeAnnotation, life);
  }

  Json spec = source["template"]["spec"].json();
  if (!JsonView(spec)["serviceAccountName"].present()) {
    spec.as_object().emplace("automountServiceAccountToken", false);
  }
  attach_volume_claims(spec, sandbox, source["volumeClaimTemplates"]);
  place(pod.json(), {"spec"}) = std::move(spec);
  TRY(inject_runtimes(pod, source["runtimes"], recipes));
  const bool replaced =
      recipes[kAgentRuntime].present() && find_named(source["runtimes"], kAgentRuntime).present();
  const bool own = !replaced && wants_own_agent(source, context.pods);
  add_agent(context.pods, pod, own ? agent_container_of(source) : "",
            context.vault.init_secret(sandbox));
  return pod;
}

Object make_volume_claim(const Object& sandbox, JsonView claim_template) {
  Object claim = volume_claim_for(sandbox, claim_template);
  copy_unreserved(claim, claim_template["metadata"]);
  return claim;
}

}  // namespace sandbar::kruise

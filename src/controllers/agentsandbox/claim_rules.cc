#include "controllers/agentsandbox/claim_rules.h"

#include <set>

#include "controllers/agentsandbox/blueprint.h"
#include "objects/admission.h"
#include "objects/agentsandbox.h"
#include "objects/named_entries.h"
#include "objects/patch.h"
#include "objects/pod.h"

namespace sandbar::agentsandbox {
namespace {

constexpr std::string_view kTraceAnnotation = "opentelemetry.io/trace-context";

Refusal bad_metadata(std::string_view why) {
  return {"InvalidMetadata", fmt::format("invalid additionalPodMetadata: {}", why)};
}

Refusal bad_env(std::string_view why) {
  return {"EnvVarsInjectionRejected",
          fmt::format("environment variable injection rejected: {}", why)};
}

Refusal bad_volumes(std::string_view why) {
  return {"VolumeClaimTemplatesError",
          fmt::format("failed to merge volume claim templates: {}", why)};
}

bool is_in_domain(std::string_view key, std::string_view domain) {
  if (key.find('/') == std::string_view::npos) return false;
  const std::string_view own = cut(key, '/').first;
  return own == domain || own.ends_with(fmt::format(".{}", domain));
}

bool is_restricted_annotation(std::string_view key) {
  if (key == kEvictableAnnotation || key == kIdleOption || key == kRecreateOption) return false;
  return is_in_domain(key, "kubernetes.io") || is_in_domain(key, "k8s.io") ||
         is_in_domain(key, "agents.x-k8s.io") || is_in_domain(key, "sandbar.dev");
}

Json metadata_asked_by(const Object& claim) {
  Json asked = claim.spec()["additionalPodMetadata"].fields();
  for (const std::string_view name : {kIdleOption, kRecreateOption}) {
    if (const JsonView value = claim.metadata()["annotations"][name]; value.present()) {
      place(asked, {"annotations", name}) = value.json();
    }
  }
  return asked;
}

// Null removes it, and then its map too if that is left empty.
void put_entry(Json& metadata, std::string_view field, std::string_view name, JsonView value) {
  if (value.present()) {
    place(metadata, {field, name}) = value.json();
    return;
  }
  erase(metadata, {field, name});
  if (JsonView(metadata)[field].fields().empty()) erase(metadata, {field});
}

// These shaped the pod when it was made, so they stay with its spec.
void keep_pod_options(Json& metadata, const Object& sandbox) {
  const JsonView own = sandbox.spec()["podTemplate"]["metadata"]["annotations"];
  for (const std::string_view name : {pod::kAgentAnnotation, kWarmEnvOption, kRuntimePortOption}) {
    put_entry(metadata, "annotations", name, own[name]);
  }
}

std::string_view target_of(JsonView variable, JsonView pod) {
  const std::string_view named = variable["containerName"].text();
  return named.empty() ? pod["containers"].at(0)["name"].text() : named;
}

JsonView container_named(JsonView pod, std::string_view name) {
  const JsonView container = find_named(pod["containers"], name);
  return container.present() ? container : find_named(pod["initContainers"], name);
}

// Where each variable first stands in a container's list.
using EnvPlaces = std::map<std::string, size_t, std::less<>>;
using EnvPlacesByContainer = std::map<std::string, EnvPlaces>;

EnvPlaces& env_places(EnvPlacesByContainer& known, JsonView pod, const std::string& target) {
  const auto [places, is_new] = known.try_emplace(target);
  if (!is_new) return places->second;
  for (size_t at = 0; const JsonView variable : container_named(pod, target)["env"].items()) {
    places->second.emplace(variable["name"].text(), at++);
  }
  return places->second;
}

void set_variable(Json& pod, const std::string& target, JsonView variable,
                  EnvPlacesByContainer& known) {
  EnvPlaces& places = env_places(known, pod, target);
  const Json entry =
      JsonObject{{"name", variable["name"].text()}, {"value", variable["value"].text()}};
  for (const std::string_view list : {"containers", "initContainers"}) {
    if (!find_named(JsonView(pod)[list], target).present()) continue;
    for (Json& container : place_array(pod, {list})) {
      if (JsonView(container)["name"].text() != target) continue;
      JsonArray& env = place_array(container, {"env"});
      // In its place, since later variables may refer to it.
      const size_t at = places.emplace(variable["name"].text(), env.size()).first->second;
      (at < env.size() ? env[at] : env.emplace_back(nullptr)) = entry;
    }
  }
}

Checked<> add_env(Json& pod, JsonView variables, std::string_view policy) {
  if (variables.items().empty()) return {};
  if (policy != "Allowed" && policy != "Overrides") {
    return bad_env("environment variable injection is not allowed by the template policy");
  }
  EnvPlacesByContainer known;
  for (const JsonView variable : variables.items()) {
    const std::string_view name = variable["name"].text();
    const std::string target(target_of(variable, pod));
    const JsonView container = container_named(pod, target);
    if (name.empty() || name.find('=') != std::string_view::npos || name.starts_with("SANDBAR_")) {
      return bad_env(fmt::format("{} cannot be the name of a variable", quote(name)));
    }
    if (!container.present()) {
      return bad_env(
          fmt::format("target container {} not found in template for environment "
                      "variable {}",
                      quote(target), quote(name)));
    }
    if (policy == "Allowed" && !container["envFrom"].items().empty()) {
      return bad_env(
          fmt::format("container {} uses EnvFrom sources, whose variables the policy "
                      "Allowed could not protect",
                      quote(target)));
    }
    if (policy == "Allowed" && env_places(known, pod, target).contains(name)) {
      return bad_env(
          fmt::format("environment variable override is not allowed by the template "
                      "policy for variable {}",
                      quote(name)));
    }
    set_variable(pod, target, variable, known);
  }
  return {};
}

std::string_view volume_name_of(JsonView claim_template) {
  return claim_template["metadata"]["name"].text();
}

Checked<> check_volume_names(JsonView claim_templates, std::string_view whose) {
  std::set<std::string_view> names;
  for (const JsonView claim_template : claim_templates.items()) {
    const std::string_view name = volume_name_of(claim_template);
    if (name.empty()) {
      return bad_volumes(fmt::format("{}: name at index {} is empty", whose, names.size()));
    }
    if (!names.insert(name).second) {
      return bad_volumes(fmt::format("{}: duplicate name {}", whose, quote(name)));
    }
  }
  return {};
}

Checked<> add_volumes(Json& spec, JsonView asked, std::string_view policy) {
  TRY(check_volume_names(JsonView(spec)["volumeClaimTemplates"], "template"));
  TRY(check_volume_names(asked, "claim"));
  if (asked.items().empty()) return {};
  if (policy != "Allowed" && policy != "Overrides") {
    return bad_volumes("volume claim templates are disallowed by the template");
  }
  JsonArray& merged = place_array(spec, {"volumeClaimTemplates"});
  for (const JsonView volume : asked.items()) {
    auto* held = std::ranges::find(merged, volume_name_of(volume), volume_name_of);
    if (held != merged.end() && policy == "Allowed") {
      return bad_volumes(
          fmt::format("cannot override template volume {}", quote(volume_name_of(volume))));
    }
    (held == merged.end() ? merged.emplace_back(nullptr) : *held) = volume.json();
  }
  return {};
}

}  // namespace

Checked<> check_claim_metadata(const Object& claim, const Settings& settings) {
  const JsonView asked = claim.spec()["additionalPodMetadata"];
  if (const Result<> valid = admit_labels_and_annotations(asked, "spec.additionalPodMetadata");
      !valid) {
    return bad_metadata(valid.error().message);
  }
  for (const auto& label : asked["labels"].fields()) {
    const auto holds = [&](const std::string& domain) { return is_in_domain(label.key(), domain); };
    if (std::ranges::any_of(settings.allowed_label_domains, holds)) continue;
    return bad_metadata(fmt::format("label {} must have a domain prefix in the allowlist: {}",
                                    quote(label.key()),
                                    join(settings.allowed_label_domains, ", ")));
  }
  for (const auto& annotation : asked["annotations"].fields()) {
    if (!is_restricted_annotation(annotation.key())) continue;
    return bad_metadata(
        fmt::format("restricted system domain: {} is not allowed in "
                    "AdditionalPodMetadata",
                    quote(annotation.key())));
  }
  return {};
}

Checked<Object> make_cold_sandbox(const Object& claim, const Object& source) {
  Object sandbox = make_sandbox(source);
  place(sandbox.json(), {"metadata", "name"}) = claim.name();
  sandbox.set_controller(claim);
  sandbox.set_label(kLaunchLabel, "cold");
  sandbox.set_annotation(kPodNameAnnotation, claim.name());
  TRY(dress(sandbox, claim, &source));
  TRY(add_volumes(place(sandbox.json(), {"spec"}), claim.spec()["volumeClaimTemplates"],
                  source.spec()["volumeClaimTemplatesPolicy"].text()));
  TRY(add_env(place(sandbox.json(), {"spec", "podTemplate", "spec"}), claim.spec()["env"],
              source.spec()["envVarsInjectionPolicy"].text()));
  return sandbox;
}

Checked<> dress(Object& sandbox, const Object& claim, const Object* source) {
  Json metadata = source == nullptr ? sandbox.spec()["podTemplate"]["metadata"].json()
                                    : pod_metadata_from(*source);
  const Json asked = metadata_asked_by(claim);
  for (const std::string_view field : {"labels", "annotations"}) {
    for (const auto& [name, value] : JsonView(asked)[field].fields()) {
      if (const JsonView fixed = JsonView(metadata)[field][name];
          source != nullptr && fixed.present() && fixed.json() != value) {
        return bad_metadata(fmt::format(
            "metadata override conflict: {} is defined in template with value {}, but claim "
            "requests {}",
            quote(name), quote(fixed.text()), quote(JsonView(value).text())));
      }
      place(metadata, {field, name}) = value;
    }
  }
  keep_pod_options(metadata, sandbox);
  if (source != nullptr) sandbox.set_label(kTemplateLabel, name_hash(source->name()));
  Json& own = place(sandbox.json(), {"metadata"});
  for (Json* labelled : {&metadata, &own}) {
    place(*labelled, {"labels", kClaimLabel}) = claim.uid();
    put_entry(*labelled, "labels", kCreatedByLabel, claim.metadata()["labels"][kCreatedByLabel]);
  }
  if (const std::string_view trace = claim.annotation(kTraceAnnotation); !trace.empty()) {
    sandbox.set_annotation(kTraceAnnotation, trace);
  }
  place(sandbox.json(), {"spec", "podTemplate", "metadata"}) = std::move(metadata);
  if (const Result<> valid = check_options(sandbox); !valid) {
    return Refusal{"InvalidMetadata", valid.error().message};
  }
  return {};
}

bool can_start_warm(const Object& claim, const Object& source, bool agent_by_default) {
  if (!claim.spec()["volumeClaimTemplates"].items().empty()) return false;
  const bool handed = option_of(source, kWarmEnvOption).text() == "true";
  const std::string_view agent = agent_container_of(source, agent_by_default);
  return std::ranges::all_of(claim.spec()["env"].items(), [&](JsonView variable) {
    // Only a kubelet expands $(NAME) and $$.
    const std::string_view value = variable["value"].text();
    return handed && target_of(variable, source.spec()["podTemplate"]["spec"]) == agent &&
           value.find("$(") == std::string_view::npos && value.find("$$") == std::string_view::npos;
  });
}

Object sign_over(Object member, const Object& claim, const Object& cold) {
  Json metadata = cold.spec()["podTemplate"]["metadata"].json();
  keep_pod_options(metadata, member);
  place(member.json(), {"spec", "podTemplate", "metadata"}) = std::move(metadata);
  member.set_controller(claim);
  for (const std::string_view name : {kPoolLabel, kRevisionLabel, kPodRevisionLabel, kTemplateLabel,
                                      kClaimLabel, kCreatedByLabel}) {
    put_entry(place(member.json(), {"metadata"}), "labels", name, cold.metadata()["labels"][name]);
  }
  member.set_label(kLaunchLabel, "warm");
  put_entry(place(member.json(), {"metadata"}), "annotations", kTraceAnnotation,
            cold.metadata()["annotations"][kTraceAnnotation]);

  JsonArray handed;
  EnvPlacesByContainer known;
  Json& pod = place(member.json(), {"spec", "podTemplate", "spec"});
  for (const JsonView variable : claim.spec()["env"].items()) {
    set_variable(pod, std::string(target_of(variable, pod)), variable, known);
    handed.push_back(variable["name"].json());
  }
  if (!handed.empty()) member.set_annotation(kHandedEnvAnnotation, to_json(handed));
  return member;
}

std::string_view edited_too_late(const Object& claim, const Object& sandbox) {
  const JsonView pod = sandbox.spec()["podTemplate"]["spec"];
  // Of two variables of one name, the later holds.
  std::map<std::pair<std::string_view, std::string_view>, std::string_view> asked;
  for (const JsonView variable : claim.spec()["env"].items()) {
    asked[{target_of(variable, pod), variable["name"].text()}] = variable["value"].text();
  }
  std::map<std::string_view, NamedEntries> envs;  // By container.
  for (const auto& [where, value] : asked) {
    const JsonView env = container_named(pod, where.first)["env"];
    const JsonView given = envs.try_emplace(where.first, env).first->second[where.second];
    if (!given.present() || given["value"].text() != value) return "spec.env";
  }
  const JsonArray& volumes = sandbox.spec()["volumeClaimTemplates"].items();
  for (const JsonView volume : claim.spec()["volumeClaimTemplates"].items()) {
    if (std::ranges::count(volumes, volume_name_of(volume), volume_name_of) == 0) {
      return "spec.volumeClaimTemplates";
    }
  }
  return {};
}

std::optional<Time> end_of(const Object& claim) {
  const JsonView lifecycle = claim.spec()["lifecycle"];
  const std::optional<Time> end = time_of(lifecycle["shutdownTime"]);
  const JsonView ttl = lifecycle["ttlSecondsAfterFinished"];
  const auto finished = time_of(find_condition(claim.status(), "Finished")["lastTransitionTime"]);
  if (!ttl.present() || !finished) return end;
  return std::min(end.value_or(Time::max()), *finished + std::chrono::seconds(ttl.integer()));
}

}  // namespace sandbar::agentsandbox

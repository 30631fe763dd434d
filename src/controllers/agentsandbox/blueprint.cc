#include "controllers/agentsandbox/blueprint.h"

#include <algorithm>
#include <array>

#include "base/digest.h"
#include "base/encoding.h"
#include "objects/agentsandbox.h"
#include "objects/patch.h"
#include "objects/pod.h"
#include "objects/quantity.h"

namespace sandbar::agentsandbox {
namespace {

constexpr size_t kRevisionBytes = 8;

// Go leaves these out where they are false or 0. Its other such fields are pointers.
constexpr auto kOmittedWhenZero = std::to_array<std::string_view>(
    {"readOnly", "hostNetwork", "hostPID", "hostIPC", "stdin", "stdinOnce", "tty", "hostPort",
     "initialDelaySeconds", "timeoutSeconds", "periodSeconds", "successThreshold",
     "failureThreshold", "optional"});

bool says_nothing(std::string_view field, const Json& value) {
  if (value == false || value == 0) return std::ranges::count(kOmittedWhenZero, field) > 0;
  return value.is_null() || value == "" || value == JsonObject() || value == JsonArray() ||
         (field == "protocol" && value == "TCP");
}

// What is left of a value that may have been through Go's types and upstream's defaults.
Json essence_of(JsonView value, bool is_amount = false) {
  if (value.json().is_array()) {
    JsonArray items;
    for (const JsonView item : value.items()) items.push_back(essence_of(item));
    return items;
  }
  if (!value.json().is_object()) {
    if (!is_amount) return value.json();
    const Result<int64_t> millis = quantity_millis(value);
    return millis ? Json(*millis) : value.json();
  }
  JsonObject fields;
  for (const auto& [name, field] : value.fields()) {
    Json inner =
        essence_of(field, is_amount || name == "limits" || name == "requests" ||
                              name == "overhead" || name == "sizeLimit" || name == "divisor");
    if (name == "divisor" && inner == 0) continue;
    if (!says_nothing(name, inner)) fields[name] = std::move(inner);
  }
  return fields;
}

void apply_secure_defaults(Json& pod, JsonView source) {
  if (!JsonView(pod)["automountServiceAccountToken"].present()) {
    place(pod, {"automountServiceAccountToken"}) = false;
  }
  // The default policy shuts out the cluster's own DNS.
  if (source["networkPolicyManagement"].text() != "Unmanaged" &&
      !source["networkPolicy"].present() && JsonView(pod)["dnsPolicy"].text().empty()) {
    place(pod, {"dnsPolicy"}) = "None";
    erase(pod, {"dnsConfig"});
    place_array(pod, {"dnsConfig", "nameservers"}) = {"8.8.8.8", "1.1.1.1"};
  }
}

}  // namespace

Json pod_metadata_from(const Object& source) {
  Json metadata = source.spec()["podTemplate"]["metadata"].fields();
  for (const std::string_view name :
       {pod::kAgentAnnotation, kIdleOption, kRecreateOption, kWarmEnvOption, kRuntimePortOption}) {
    if (const JsonView value = option_of(source, name); value.present()) {
      place(metadata, {"annotations", name}) = value.json();
    }
  }
  place(metadata, {"labels", kTemplateLabel}) = name_hash(source.name());
  return metadata;
}

Object make_sandbox(const Object& source) {
  Object sandbox = sandbox_kind().make({std::string(source.ns()), ""});
  sandbox.set_label(kTemplateLabel, name_hash(source.name()));
  sandbox.set_annotation(kTemplateAnnotation, source.name());
  Json& spec = place(sandbox.json(), {"spec"});
  for (const std::string_view field : {"podTemplate", "volumeClaimTemplates", "service"}) {
    if (source.spec()[field].present()) place(spec, {field}) = source.spec()[field].json();
  }
  place(spec, {"podTemplate", "metadata"}) = pod_metadata_from(source);
  apply_secure_defaults(place(spec, {"podTemplate", "spec"}), source.spec());
  return sandbox;
}

Object make_member(const Object& pool, const Object& source, const Settings& settings) {
  Object member = make_sandbox(source);
  const std::string revision = revision_of(member);
  member.set_controller(pool);
  member.set_label(kPoolLabel, name_hash(pool.name()));
  member.set_label(kRevisionLabel, revision);
  member.set_label(kPodRevisionLabel, revision);
  member.set_label(kLaunchLabel, "warm");
  member.set_label(kCreatedByLabel, "controller");
  Json& metadata = place(member.json(), {"spec", "podTemplate", "metadata"});
  if (settings.warm_pool_eviction &&
      !JsonView(metadata)["annotations"][kEvictableAnnotation].present()) {
    place(metadata, {"annotations", kEvictableAnnotation}) = "true";
  }
  return member;
}

std::string revision_of(const Object& sandbox) {
  const JsonView spec = sandbox.spec();
  JsonArray parts{sandbox.label(kTemplateLabel), spec["service"].json(),
                  essence_of(spec["podTemplate"]["spec"]), agent_container_of(sandbox, false),
                  option_of(sandbox, kRuntimePortOption).json()};
  for (const JsonView claim : spec["volumeClaimTemplates"].items()) {
    parts.push_back(claim["metadata"]["name"].json());
    parts.push_back(essence_of(claim["spec"]));
  }
  return to_hex(sha256(to_canonical_json(parts)).substr(0, kRevisionBytes));
}

std::optional<Stock::Spot> spot_in_pool(const Object& sandbox) {
  if (!is_pooled(sandbox)) return std::nullopt;
  Stock::Spot spot{revision_of(sandbox), Stock::kStarting};
  if (condition_holds(sandbox.status(), "Ready") && !is_suspended(sandbox)) {
    spot.grade = Stock::kReady;
  }
  if (condition_holds(sandbox.status(), "Finished")) spot.grade = Stock::kDead;
  return spot;
}

bool was_just_taken(const ObjectPtr& before, const ObjectPtr& after) {
  return before && after && is_pooled(*before) && is_controlled_by_a(*after, claim_kind());
}

bool was_just_answered(const ObjectPtr& before, const ObjectPtr& after) {
  if (!before || !after) return false;
  const std::string_view name = after->status()["sandbox"]["name"].text();
  return !name.empty() && name != before->status()["sandbox"]["name"].text();
}

Key template_key_of(const Object& pool) {
  return {std::string(pool.ns()), pool.spec()["sandboxTemplateRef"]["name"].string()};
}

std::string template_term_of(const Object& pool) { return template_key_of(pool).to_string(); }

bool recreates_outdated(const Object& pool) {
  return pool.spec()["updateStrategy"]["type"].text() == "Recreate";
}

}  // namespace sandbar::agentsandbox

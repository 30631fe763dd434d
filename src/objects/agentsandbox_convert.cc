#include "objects/agentsandbox_convert.h"

#include "objects/agentsandbox.h"
#include "objects/patch.h"

namespace sandbar::agentsandbox {
namespace {

constexpr std::string_view kAlpha = "v1alpha1";
// Upstream's own, so that either webhook can follow the other.
constexpr std::string_view kVolumePolicyAnnotation =
    "api.agents.x-k8s.io/v1beta1-volume-claim-templates-policy";
constexpr std::string_view kBetaStateAnnotation = "sandbar.dev/v1beta1-state";

// Upstream keeps the whole old object there. We keep only the fields that cannot be derived.
std::string alpha_state_annotation(const Kind& kind) {
  return fmt::format("api.agents.x-k8s.io/v1alpha1-{}-state", to_lower(kind.name));
}

Json take_field(Json& root, std::string_view part, std::string_view field) {
  Json value = JsonView(root)[part][field].json();
  erase(root, {part, field});
  return value;
}

void put_field(Json& root, std::string_view part, std::string_view field, JsonView value) {
  if (value.present()) place(root, {part, field}) = value.json();
}

Json take_annotation(Object& object, std::string_view name) {
  Json value = object.metadata()["annotations"][name].json();
  if (value.is_null()) return value;
  erase(object.json(), {"metadata", "annotations", name});
  if (object.metadata()["annotations"].fields().empty()) {
    erase(object.json(), {"metadata", "annotations"});
  }
  return value;
}

// Anyone may have written it, and one bad object must not fail a whole list.
Json parse_state(JsonView text) {
  auto state = parse_json(text.text());
  return state ? std::move(*state) : Json();
}

// One conversion. `kept` is what the other direction left, and `keep` what this one leaves.
struct Crossing {
  Object& object;
  Json kept;
  Json keep;

  void carry(std::string_view part, std::string_view field) {
    const Json value = take_field(object.json(), part, field);
    put_field(keep, part, field, value);
  }
  // The part may have been dropped on the way, as a new object's status is.
  void restore(std::string_view part, std::string_view field) {
    if (object[part].present()) put_field(object.json(), part, field, JsonView(kept)[part][field]);
  }
};

Json pods_counted_in(JsonView status) {
  if (!status.present()) return {};
  const bool has_pod =
      !status["podIPs"].items().empty() || find_condition(status, "PodScheduled").present();
  return has_pod ? 1 : 0;
}

// A count that was kept holds only for the status that it came with.
std::string status_digest(const Object& sandbox) {
  return name_hash(to_canonical_json(sandbox.status().json()));
}

void sandbox_up(Crossing& crossing) {
  Json& json = crossing.object.json();
  if (const Json replicas = take_field(json, "spec", "replicas"); !replicas.is_null()) {
    place(json, {"spec", "operatingMode"}) = replicas == 0 ? "Suspended" : "Running";
  }
  if (const Json counted = take_field(json, "status", "replicas");
      counted != pods_counted_in(crossing.object.status())) {
    put_field(crossing.keep, "status", "replicas", counted);
    place(crossing.keep, {"statusDigest"}) = status_digest(crossing.object);
  }
  crossing.restore("status", "nodeName");
}

void sandbox_down(Crossing& crossing) {
  Json& json = crossing.object.json();
  if (const Json mode = take_field(json, "spec", "operatingMode"); !mode.is_null()) {
    place(json, {"spec", "replicas"}) = mode == "Suspended" ? 0 : 1;
  }
  crossing.carry("status", "nodeName");
  if (JsonView(crossing.kept)["statusDigest"].text() == status_digest(crossing.object)) {
    crossing.restore("status", "replicas");
  } else {
    const Json counted = pods_counted_in(crossing.object.status());
    put_field(json, "status", "replicas", counted);
  }
}

// How a v1alpha1 claim says where its sandbox comes from.
struct AlphaSource {
  std::string template_name;
  Json pool;  // "default", "none", a name, or absent.

  static AlphaSource of(JsonView spec) {
    return {spec["sandboxTemplateRef"]["name"].string(), spec["warmpool"].json()};
  }
  // What a v1beta1 claim reads as where nothing was kept.
  static AlphaSource guess(const std::string& pool) {
    if (!pool.starts_with(kShadowPoolPrefix)) return {pool, Json(pool)};
    return {pool.substr(kShadowPoolPrefix.size()), "default"};
  }

  bool operator==(const AlphaSource&) const = default;
  [[nodiscard]] bool names_pool() const {
    const std::string_view name = JsonView(pool).text();
    return !name.empty() && name != "default" && name != "none";
  }
  [[nodiscard]] std::string shadow_pool() const {
    return fmt::format("{}{}", kShadowPoolPrefix, template_name);
  }
  [[nodiscard]] std::string pool_for(const Object& claim) const {
    if (names_pool()) return JsonView(pool).string();
    const std::string_view bound = claim.status()["sandbox"]["name"].text();
    if (bound.empty() || bound == claim.name()) return shadow_pool();
    return std::string(bound.substr(0, bound.rfind('-')));
  }
  // False once either side has been edited.
  [[nodiscard]] bool agrees_with(const std::string& name, const Object& claim) const {
    return name == pool_for(claim) || (!names_pool() && name == shadow_pool()) ||
           *this == guess(name);
  }
  void write_to(Json& root) const {
    place(root, {"spec", "sandboxTemplateRef", "name"}) = template_name;
    put_field(root, "spec", "warmpool", pool);
  }
};

void claim_up(Crossing& crossing) {
  Object& claim = crossing.object;
  const AlphaSource source = AlphaSource::of(claim.spec());
  erase(claim.json(), {"spec", "sandboxTemplateRef"});
  erase(claim.json(), {"spec", "warmpool"});
  const JsonView kept = JsonView(crossing.kept)["spec"]["warmPoolRef"]["name"];
  const bool holds = kept.present() && source.agrees_with(kept.string(), claim);
  const std::string pool = holds ? kept.string() : source.pool_for(claim);
  place(claim.json(), {"spec", "warmPoolRef", "name"}) = pool;
  if (source != AlphaSource::guess(pool)) source.write_to(crossing.keep);
  crossing.restore("spec", "volumeClaimTemplates");
}

void claim_down(Crossing& crossing) {
  Object& claim = crossing.object;
  const std::string pool = claim.spec()["warmPoolRef"]["name"].string();
  AlphaSource source = AlphaSource::guess(pool);
  if (const JsonView spec = JsonView(crossing.kept)["spec"]; spec["sandboxTemplateRef"].present()) {
    const AlphaSource kept = AlphaSource::of(spec);
    if (kept.agrees_with(pool, claim)) {
      source = kept;
    } else if (source.names_pool()) {
      source.template_name = kept.template_name;
    }
  }
  if (source.pool_for(claim) != pool) crossing.carry("spec", "warmPoolRef");
  erase(claim.json(), {"spec", "warmPoolRef"});
  source.write_to(claim.json());
  crossing.carry("spec", "volumeClaimTemplates");
}

Result<> template_up(Object& source) {
  const Json policy = take_annotation(source, kVolumePolicyAnnotation);
  if (!policy.is_null() && policy != "Disallowed" && policy != "Allowed" && policy != "Overrides") {
    return fail(Code::kInvalid, "annotation {}: {} is not one of Disallowed, Allowed, Overrides",
                kVolumePolicyAnnotation, quote(JsonView(policy).text()));
  }
  put_field(source.json(), "spec", "volumeClaimTemplatesPolicy", policy);
  return {};
}

void template_down(Object& source) {
  const Json policy = take_field(source.json(), "spec", "volumeClaimTemplatesPolicy");
  if (!policy.is_null()) source.set_annotation(kVolumePolicyAnnotation, JsonView(policy).text());
}

Result<> cross_up(const Kind& kind, Crossing& crossing) {
  if (&kind == &template_kind()) return template_up(crossing.object);
  if (&kind == &sandbox_kind()) sandbox_up(crossing);
  if (&kind == &claim_kind()) claim_up(crossing);
  if (&kind == &pool_kind()) crossing.restore("status", "observedGeneration");
  return {};
}

void cross_down(const Kind& kind, Crossing& crossing) {
  if (&kind == &template_kind()) template_down(crossing.object);
  if (&kind == &sandbox_kind()) sandbox_down(crossing);
  if (&kind == &claim_kind()) claim_down(crossing);
  if (&kind == &pool_kind()) crossing.carry("status", "observedGeneration");
}

}  // namespace

Result<> convert(const Kind& kind, Object& object, std::string_view to_version) {
  const auto [group, from_version] = cut(object["apiVersion"].text(), '/');
  if (group == kind.group && from_version == to_version) return {};
  const bool up = from_version == kAlpha && to_version == kind.version;
  const bool down = from_version == kind.version && to_version == kAlpha;
  if (!kind.group.ends_with("agents.x-k8s.io") || group != kind.group || (!up && !down)) {
    return fail(Code::kInvalid, "{} cannot be converted from {} to {}", kind.resource(),
                quote(object["apiVersion"].text()), quote(to_version));
  }
  const std::string alpha_state = alpha_state_annotation(kind);
  const Json alpha_kept = take_annotation(object, alpha_state);
  const Json beta_kept = take_annotation(object, kBetaStateAnnotation);
  Crossing crossing{object, parse_state(up ? beta_kept : alpha_kept)};
  if (up) TRY(cross_up(kind, crossing));
  if (down) cross_down(kind, crossing);
  if (!crossing.keep.is_null()) {
    object.set_annotation(up ? std::string_view(alpha_state) : kBetaStateAnnotation,
                          to_canonical_json(crossing.keep));
  }
  place(object.json(), {"apiVersion"}) = fmt::format("{}/{}", kind.group, to_version);
  return {};
}

bool shuns_pools(const Object& claim) {
  const JsonView text = claim.metadata()["annotations"][alpha_state_annotation(claim_kind())];
  if (!text.present()) return false;
  const Json state = parse_state(text);
  const AlphaSource kept = AlphaSource::of(JsonView(state)["spec"]);
  return kept.pool == "none" && kept.shadow_pool() == claim.spec()["warmPoolRef"]["name"].text();
}

}  // namespace sandbar::agentsandbox

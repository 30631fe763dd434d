// What users write in manifests.
#include "objects/admission.h"
#include "objects/patch.h"
#include "objects/quantity.h"
#include "objects/selector.h"
#include "objects/strategic_merge.h"
#include "objects/versions.h"
#include "objects/yaml.h"
#include "target.h"

namespace sandbar::fuzz {
namespace {

// A line of JSON, and then the patch.
void fuzz_patches(std::string_view input) {
  auto target = parse_json(cut(input, '\n').first);
  auto patch = parse_json(cut(input, '\n').second);
  if (!target || !patch) return;
  Json merged = *target;
  std::ignore = strategic_merge(merged, *patch);

  merged = *target;
  merge_patch(merged, *patch);
  const std::string once = to_canonical_json(merged);
  merge_patch(merged, *patch);
  require(to_canonical_json(merged) == once, "a merge patch may be repeated");

  drop_nulls(*target);
  drop_nulls(*patch);
  merged = *target;
  merge_patch(merged, patch_toward(*target, *patch));
  require(to_canonical_json(merged) == to_canonical_json(*patch), "an apply gives what is wanted");
}

void fuzz_selectors(std::string_view input) {
  const auto [first, second] = cut(input, '\n');
  const auto one = Selector::parse(first);
  const auto other = Selector::parse(second);
  if (!one || !other || trim(first).empty() || trim(second).empty()) return;
  const auto both = Selector::parse(fmt::format("{},{}", first, second));
  const Json labels = JsonObject{{"a", "b"}, {"c", "1"}, {"e", ""}};
  require(both && both->matches(labels) == (one->matches(labels) && other->matches(labels)),
          "a comma means and");
}

void fuzz_quantities(std::string_view input) {
  for (const Json& quantity : {Json(input), parse_json(input) ? *parse_json(input) : Json()}) {
    const auto units = quantity_units(quantity);
    const auto millis = quantity_millis(quantity);
    require(!units || *units >= 0, "no quantity is negative");
    if (!millis) continue;
    require(units && *units == *millis / 1000 + (*millis % 1000 == 0 ? 0 : 1), "both round up");
  }
  std::ignore = parse_duration(input);
  if (const auto time = parse_time(input)) std::ignore = format_time(*time, 6);
}

void fuzz_yaml(std::string_view input) {
  const auto documents = parse_yaml(input);
  if (!documents) return;
  for (const Json& document : *documents) {
    const auto again = parse_yaml(to_yaml(JsonArray{document, 0}));
    require(again && to_json(JsonView(again->at(0)).at(0).json()) == to_json(document),
            "what is printed reads the same");
  }
}

void fuzz_admission(std::string_view input) {
  const auto parsed = parse_json(input);
  if (!parsed) return;
  Object object(*parsed);
  const auto kind = kinds::of(object);
  if (!kind || !to_stored_version(**kind, object) || !admit(**kind, object, nullptr)) return;
  Object again = object;
  require(admit(**kind, again, &object) && again.json() == object.json(),
          "what is stored can be written back");
}

std::string manifest(std::string_view version, std::string_view kind, std::string_view spec) {
  constexpr std::string_view kPod =
      "{metadata: {labels: {a: b}}, spec: {volumes: [{name: v, emptyDir: {}}], containers: [{name: "
      "c, image: i, env: [{name: A, value: b}], resources: {limits: {cpu: 1, memory: 1Gi}}}]}}";
  return to_json(parse_yaml(fmt::format("{{apiVersion: {}, kind: {}, metadata: {{name: a, "
                                        "namespace: b}}, spec: {{{}}}}}",
                                        version, kind, fmt::format(fmt::runtime(spec), kPod)))
                     .value()
                     .at(0));
}

}  // namespace

std::vector<Target> object_targets() {
  constexpr std::string_view kKruise = "agents.kruise.io/v1alpha1";
  constexpr std::string_view kOpenSandbox = "sandbox.opensandbox.io/v1alpha1";
  return {
      {"patches",
       fuzz_patches,
       {R"({"a":{"b":1,"c":[1]}})"
        "\n"
        R"({"a":{"b":null,"d":{"e":2}}})",
        R"({"metadata":{"finalizers":["a"]},"spec":{"containers":[{"name":"a"},{"name":"b"}]}})"
        "\n"
        R"({"metadata":{"$deleteFromPrimitiveList/finalizers":["a"]},"spec":{"containers":[{"name":)"
        R"("a","$patch":"delete"},{"name":"c"}],"$setElementOrder/containers":[{"name":"c"}],)"
        R"("volumes":[{"name":"v","$retainKeys":["name"]}]}})"}},
      {"selectors", fuzz_selectors, {"a=b,c!=d\ne in (f,g)", "h notin (i), j\n!k, a==b"}},
      {"quantities",
       fuzz_quantities,
       {"512Mi", "250m", "1e3", "0.5", "1h30m1.5s", "2030-01-02T03:04:05.678+01:00"}},
      {"yaml",
       fuzz_yaml,
       {"a: &x {b: [1, 0x1f, 1.5, yes, ~, '1']}\nc:\n  <<: *x\n  d: |\n    text\n---\n- !!str "
        "1\n"}},
      {"admission",
       fuzz_admission,
       {manifest(kKruise, "SandboxSet",
                 "replicas: 2, updateStrategy: {{maxUnavailable: 20%}}, template: {}"),
        manifest(kKruise, "Sandbox", "shutdownTime: '2030-01-01T00:00:00Z', template: {}"),
        manifest(kKruise, "SandboxClaim", "templateName: a, replicas: 2, claimTimeout: 1m"),
        manifest(kOpenSandbox, "BatchSandbox", "replicas: 2, template: {}"),
        manifest(kOpenSandbox, "Pool",
                 "capacitySpec: {{bufferMin: 1, bufferMax: 2, poolMin: 0, poolMax: 3}}, "
                 "template: {}"),
        manifest("agents.x-k8s.io/v1alpha1", "Sandbox", "replicas: 1, podTemplate: {}")}},
  };
}

}  // namespace sandbar::fuzz

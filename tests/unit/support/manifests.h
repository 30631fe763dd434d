#pragma once

#include "objects/object.h"
#include "objects/patch.h"
#include "objects/yaml.h"

namespace sandbar {

inline Json yaml(std::string_view text) { return parse_yaml(text).value().at(0); }

inline constexpr std::string_view kPlainTemplate =
    "template: {spec: {containers: [{name: main, image: img}]}}";

// An object of a kruise kind in the namespace "default". `spec` is the inside of a YAML flow
// mapping.
inline Object kruise_object(std::string_view kind, std::string_view name, std::string_view spec) {
  return Object(
      yaml(fmt::format("{{apiVersion: agents.kruise.io/v1alpha1, kind: {}, metadata: {{name: {}, "
                       "namespace: default}}, "
                       "spec: {{{}}}}}",
                       kind, name, spec)));
}

// `object` with a merge patch, in YAML, applied.
inline Object with(Object object, std::string_view patch) {
  merge_patch(object.json(), yaml(patch));
  return object;
}

}  // namespace sandbar

#pragma once

#include <string_view>

#include "objects/object.h"

namespace sandbar::kruise {

// The ConfigMap, in the system namespace, that holds one JSON recipe for each runtime's name.
inline constexpr std::string_view kInjectionConfig = "sandbox-injection-config";

// Adds to a new pod what `recipes` says of each of `runtimes`. Only agent-runtime and csi may
// lack a recipe.
Result<> inject_runtimes(Object& pod, JsonView runtimes, JsonView recipes);

}  // namespace sandbar::kruise

#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>

#include "objects/kinds.h"
#include "objects/object.h"

// The values that a pod's spec refers to.
namespace sandbar::node {

// Finds an object of the pod's namespace. Null if there is none.
using Lookup = std::function<ObjectPtr(const Kind& kind, std::string_view name)>;

// All the variables of a container together, and each argument.
inline constexpr size_t kMostEnvBytes = size_t{1} << 20U;

// Replaces $(NAME) as Kubernetes does: "$$" is "$", and an unknown name stays as it is.
Result<std::string> expand_variables(std::string_view text, const StringMap& variables);

// A field of the downward API, such as "metadata.labels['app']".
Result<std::string> field_of_pod(std::string_view path, const Object& pod, std::string_view ip);

// The entries of a ConfigMap or a Secret, decoded. None for a missing one that is `optional`.
Result<StringMap> entries_of(const Lookup& lookup, const Kind& kind, std::string_view name,
                             bool optional);

// What envFrom and env give, without the image's variables.
Result<StringMap> variables_of(JsonView container, const Object& pod, std::string_view ip,
                               const Lookup& lookup);

// A number, or the name of one of the container's ports.
Result<uint16_t> port_of(JsonView port, JsonView container);

// Relative, and with no "..".
bool is_inner_path(std::string_view path);

}  // namespace sandbar::node

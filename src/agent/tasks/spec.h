#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/json.h"
#include "base/times.h"

// A task as its caller asks for it.
namespace sandbar::tasks {

struct Spec {
  std::string name;
  std::string owner;
  std::optional<Duration> timeout;
  Json json;  // The fields that the caller gave, to be shown again.

  // Fails with kInvalid, and names the field.
  static Result<Spec> parse(JsonView task);

  [[nodiscard]] JsonView process() const { return JsonView(json)["process"]; }
  [[nodiscard]] JsonView pod_template() const { return JsonView(json)["podTemplateSpec"]; }
};

// Refuses a field of `value` that is not among `known`, which are separated by spaces. One that is
// null or empty asks for nothing, and passes.
Result<> only_fields(JsonView value, std::string_view where, std::string_view known);

// The types of `command`, `args`, `env` and `workingDir`, which a process and a container share.
Result<> check_program(JsonView program, std::string_view where);
StringMap variables_of(JsonView program);

}  // namespace sandbar::tasks

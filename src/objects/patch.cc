#include "objects/patch.h"

namespace sandbar {

void merge_patch(Json& target, const Json& patch) {
  if (!patch.is_object()) {
    target = patch;
    return;
  }
  JsonObject& fields = target.is_object() ? target.get_object() : target.emplace_object();
  for (const auto& [name, value] : patch.get_object()) {
    if (value.is_null()) {
      fields.erase(name);
    } else {
      merge_patch(fields[name], value);
    }
  }
}

Json patch_toward(const Json& previous, const Json& wanted) {
  if (!previous.is_object() || !wanted.is_object()) return wanted;
  JsonObject patch = wanted.get_object();
  for (const auto& [name, value] : previous.get_object()) {
    patch[name] = patch_toward(value, JsonView(wanted)[name].json());
  }
  return patch;
}

}  // namespace sandbar

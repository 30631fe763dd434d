#include "objects/patch.h"

#include <algorithm>

namespace sandbar {
namespace {

Json with_sorted_fields(const Json& value) {
  if (value.is_array()) {
    JsonArray items;
    for (const Json& item : value.get_array()) items.push_back(with_sorted_fields(item));
    return items;
  }
  if (!value.is_object()) return value;
  std::map<std::string_view, const Json*> by_name;
  for (const auto& field : value.get_object()) by_name[field.key()] = &field.value();
  JsonObject sorted;
  for (const auto& [name, field] : by_name) sorted[name] = with_sorted_fields(*field);
  return sorted;
}

}  // namespace

std::string to_canonical_json(const Json& value) { return to_json(with_sorted_fields(value)); }

size_t depth_of(JsonView value) {
  size_t deepest = 0;
  for (const auto& field : value.fields()) deepest = std::max(deepest, depth_of(field.value()));
  for (const Json& item : value.items()) deepest = std::max(deepest, depth_of(item));
  return deepest + 1;
}

void drop_nulls(Json& value) {
  if (JsonArray* items = value.if_array()) std::ranges::for_each(*items, drop_nulls);
  if (!value.is_object()) return;
  JsonObject kept;
  for (auto& field : value.get_object()) {
    drop_nulls(field.value());
    if (!field.value().is_null()) kept[field.key()] = std::move(field.value());
  }
  value = std::move(kept);
}

JsonView find_named(JsonView list, std::string_view name) {
  for (const JsonView entry : list.items()) {
    if (entry["name"].text() == name) return entry;
  }
  return {};
}

void erase_named(JsonArray& list, std::string_view name) {
  for (auto* entry = list.begin(); entry != list.end();) {
    entry = JsonView(*entry)["name"].text() == name ? list.erase(entry) : entry + 1;
  }
}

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

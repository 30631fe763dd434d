#include "objects/strategic_merge.h"

#include <algorithm>
#include <map>
#include <optional>
#include <set>

namespace sandbar {
namespace {

constexpr std::string_view kPatchDirective = "$patch";
constexpr std::string_view kRetainDirective = "$retainKeys";
constexpr std::string_view kOrderDirective = "$setElementOrder/";
constexpr std::string_view kDeleteDirective = "$deleteFromPrimitiveList/";
// Each repeat of an entry goes through all that the earlier ones have built.
constexpr size_t kMostRepeatedEntries = 16;

// The field that tells a merged list's entries apart, or "" if they are plain values. A list's own
// name settles it, since no two lists in a pod have one name and different rules.
std::optional<std::string_view> merge_key_of(std::string_view list) {
  static const std::map<std::string_view, std::string_view> kKeys{
      {"containers", "name"},
      {"env", "name"},
      {"ephemeralContainers", "name"},
      {"finalizers", ""},
      {"hostAliases", "ip"},
      {"imagePullSecrets", "name"},
      {"initContainers", "name"},
      {"ownerReferences", "uid"},
      {"ports", "containerPort"},
      {"resourceClaims", "name"},
      {"schedulingGates", "name"},
      {"topologySpreadConstraints", "topologyKey"},
      {"volumeDevices", "devicePath"},
      {"volumeMounts", "mountPath"},
      {"volumes", "name"}};
  const auto found = kKeys.find(list);
  return found == kKeys.end() ? std::nullopt : std::optional(found->second);
}

std::string identity_of(JsonView entry, std::string_view key) {
  return to_json((key.empty() ? entry : entry[key]).json());
}

// Where each identity first stands in a list.
using Positions = std::map<std::string, size_t>;

Positions positions_in(const JsonArray& list, std::string_view key) {
  Positions positions;
  for (size_t at = 0; at < list.size(); ++at) positions.emplace(identity_of(list[at], key), at);
  return positions;
}

// A part of a patch that has nothing to merge with, less what only makes sense in a merge. Null if
// nothing of it is left.
Json without_directives(JsonView patch) {
  if (patch.json().is_array()) {
    JsonArray kept;
    for (const JsonView item : patch.items()) {
      if (!item[kPatchDirective].present()) kept.push_back(without_directives(item));
    }
    return kept;
  }
  if (!patch.json().is_object()) return patch.json();
  if (patch[kPatchDirective].text() == "delete") return nullptr;
  JsonObject kept;
  for (const auto& [name, value] : patch.fields()) {
    if (name == kPatchDirective || name == kRetainDirective || name.starts_with(kOrderDirective) ||
        name.starts_with(kDeleteDirective)) {
      continue;
    }
    if (Json plain = without_directives(value); !plain.is_null()) kept[name] = std::move(plain);
  }
  return kept;
}

// Entries that `wanted` names come in its order. Each of the others goes before the first of those
// that it preceded in the list as it was.
void arrange(JsonArray& list, std::string_view key, const Positions& wanted,
             const Positions& before) {
  constexpr size_t kNew = SIZE_MAX;
  struct Entry {
    size_t was_at = kNew;
    Json value;
  };
  std::multimap<size_t, Entry> named;
  std::multimap<size_t, Json> others;
  for (Json& value : list) {
    const std::string identity = identity_of(value, key);
    const size_t was_at = before.contains(identity) ? before.at(identity) : kNew;
    if (wanted.contains(identity)) {
      named.emplace(wanted.at(identity), Entry{was_at, std::move(value)});
    } else {
      others.emplace(was_at, std::move(value));
    }
  }
  list.clear();
  auto other = others.begin();
  for (auto& [position, entry] : named) {
    for (; entry.was_at != kNew && other != others.end() && other->first < entry.was_at; ++other) {
      list.push_back(std::move(other->second));
    }
    list.push_back(std::move(entry.value));
  }
  for (; other != others.end(); ++other) list.push_back(std::move(other->second));
}

void erase_entries(JsonArray& list, std::string_view key, const std::set<std::string>& identities) {
  const auto gone = std::ranges::remove_if(
      list, [&](JsonView entry) { return identities.contains(identity_of(entry, key)); });
  list.erase(gone.begin(), gone.end());
}

bool is_flat(JsonView entry) {
  return std::ranges::none_of(entry.fields(),
                              [](const auto& field) { return field.value().is_structured(); });
}

// `repeats` counts the entries of the whole patch that name an earlier one and are not flat.
Result<> merge_mapping(Json& target, JsonView patch, size_t& repeats);

Result<> merge_list(JsonArray& list, const JsonArray& patch, std::string_view key,
                    size_t& repeats) {
  JsonArray entries;
  std::set<std::string> deleted;
  bool replace = false;
  for (const JsonView entry : patch) {
    const JsonView directive = entry[kPatchDirective];
    if (directive.text() == "replace") {
      replace = true;
    } else if (key.empty() ? entry.json().is_structured() : !entry[key].present()) {
      return key.empty() ? fail(Code::kInvalid, "each entry must be a plain value")
                         : fail(Code::kInvalid, "each entry must have its {}", key);
    } else if (directive.text() == "delete") {
      deleted.insert(identity_of(entry, key));
    } else if (directive.present()) {
      return fail(Code::kInvalid, "$patch must be replace or delete");
    } else {
      entries.push_back(entry.json());
    }
  }
  if (replace) {
    list = without_directives(Json(std::move(entries))).get_array();
    return {};
  }
  erase_entries(list, key, deleted);
  const Positions before = positions_in(list, key);
  Positions present = before;
  const Positions wanted = positions_in(entries, key);
  for (size_t at = 0; const JsonView entry : entries) {
    const auto [found, is_new] = present.emplace(identity_of(entry, key), list.size());
    const bool repeated = wanted.at(found->first) != at++;
    if (repeated && !is_flat(entry)) ++repeats;
    if (repeats > kMostRepeatedEntries) {
      return fail(Code::kInvalid, "a patch may repeat at most {} entries that hold lists or maps",
                  kMostRepeatedEntries);
    }
    if (is_new) {
      list.push_back(without_directives(entry));
    } else if (!key.empty()) {
      if (auto merged = merge_mapping(list[found->second], entry, repeats); !merged) {
        return merged.error().within(found->first);
      }
    }
  }
  arrange(list, key, wanted, before);
  return {};
}

Result<> retain_keys(JsonObject& fields, JsonView patch) {
  const JsonView directive = patch[kRetainDirective];
  if (!directive.json().is_array()) return fail(Code::kInvalid, "$retainKeys must be a list");
  const std::vector<std::string> names = directive.strings();
  const std::set<std::string_view> retained(names.begin(), names.end());
  for (const auto& [name, value] : patch.fields()) {
    if (value.is_null() || name.starts_with('$') || retained.contains(name)) continue;
    return fail(Code::kInvalid, "$retainKeys leaves out {}, which the patch sets", quote(name));
  }
  for (auto* field = fields.begin(); field != fields.end();) {
    field = retained.contains(field->key()) ? field + 1 : fields.erase(field);
  }
  return {};
}

Result<> check_order(JsonView order, JsonView patch, std::string_view key) {
  if (!order.json().is_array()) return fail(Code::kInvalid, "$setElementOrder must be a list");
  const Positions wanted = positions_in(order.items(), key);
  size_t reached = 0;
  for (const JsonView entry : patch.items()) {
    if (wanted.empty() || entry[kPatchDirective].present()) continue;
    const auto found = wanted.find(identity_of(entry, key));
    if (found == wanted.end() || found->second < reached) {
      return fail(Code::kInvalid, "$setElementOrder must name the patch's entries, in their order");
    }
    reached = found->second;
  }
  return {};
}

// Applies all that `patch` says of one field: its value, and the directives that name it.
Result<> merge_field(JsonObject& fields, JsonView patch, std::string_view name, size_t& repeats) {
  const auto key = merge_key_of(name);
  const JsonView order = patch[fmt::format("{}{}", kOrderDirective, name)];
  const JsonView deletions = patch[fmt::format("{}{}", kDeleteDirective, name)];
  const JsonView value = patch[name];
  Json& field = fields[name];
  Positions before;
  if (order.present()) {
    TRY(check_order(order, value, key.value_or("")));
    before = positions_in(JsonView(field).items(), key.value_or(""));
  }
  if (deletions.present() && field.is_array()) {
    std::set<std::string> deleted;
    for (const Json& entry : deletions.items()) deleted.insert(to_json(entry));
    erase_entries(field.get_array(), "", deleted);
  }
  if (field.is_object() && value.json().is_object()) {
    TRY(merge_mapping(field, value, repeats));
  } else if (key && value.json().is_array()) {
    TRY(merge_list(field.is_array() ? field.get_array() : field.emplace_array(), value.items(),
                   *key, repeats));
  } else if (patch.fields().contains(name)) {
    field = without_directives(value);
  }
  if (order.present() && field.is_array()) {
    arrange(field.get_array(), key.value_or(""), positions_in(order.items(), key.value_or("")),
            before);
  }
  if (field.is_null()) fields.erase(name);
  return {};
}

Result<> merge_mapping(Json& target, JsonView patch, size_t& repeats) {
  if (const JsonView directive = patch[kPatchDirective]; directive.present()) {
    if (directive.text() != "replace" && directive.text() != "delete") {
      return fail(Code::kInvalid, "$patch must be replace or delete");
    }
    target = directive.text() == "replace" ? without_directives(patch) : JsonObject();
    return {};
  }
  JsonObject& fields = target.is_object() ? target.get_object() : target.emplace_object();
  if (patch[kRetainDirective].present()) TRY(retain_keys(fields, patch));
  std::set<std::string_view> done;
  for (const auto& field : patch.fields()) {
    std::string_view name = field.key();
    if (name.starts_with(kOrderDirective) || name.starts_with(kDeleteDirective)) {
      name = cut(name, '/').second;
    } else if (name == kRetainDirective) {
      continue;
    } else if (name.starts_with('$')) {
      return fail(Code::kInvalid, "there is no directive {}", quote(name));
    }
    if (!done.insert(name).second) continue;
    if (auto merged = merge_field(fields, patch, name, repeats); !merged)
      return merged.error().within(name);
  }
  return {};
}

}  // namespace

Result<> strategic_merge(Json& target, JsonView patch) {
  if (!patch.json().is_object()) return fail(Code::kInvalid, "a patch must be a mapping");
  size_t repeats = 0;
  return merge_mapping(target, patch, repeats);
}

}  // namespace sandbar

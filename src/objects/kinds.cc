#include "objects/kinds.h"

#include "objects/schema.h"
#include "objects/yaml.h"

namespace sandbar {
namespace {

constexpr std::string_view kKindsYaml =
#include "kinds.yaml.inc"
    ;

// "group/version" or "version".
std::pair<std::string_view, std::string_view> split_api_version(std::string_view api_version) {
  if (api_version.find('/') == std::string_view::npos) return {{}, api_version};
  return cut(api_version, '/');
}

Shape read_shape(std::string_view version, JsonView source) {
  Json fields = source["fields"].json();
  place(fields, {"apiVersion"}) = "string";
  place(fields, {"kind"}) = "string";
  place(fields, {"metadata"}) = "object";
  Shape shape{.version = std::string(version)};
  shape.schema = expand_schema(fields);
  shape.scale = source["scale"].json();
  for (const JsonView column : source["columns"].items()) {
    const auto words = split(column.text(), ' ');
    shape.columns.push_back({std::string(words.at(0)), std::string(words.at(1)),
                             words.back() == "date", words.back() == "wide"});
  }
  return shape;
}

Kind read_kind(JsonView source) {
  const auto [group, version] = split_api_version(source["apiVersion"].text());
  Kind kind{read_shape(version, source)};
  kind.group = group;
  kind.name = source["kind"].text();
  kind.plural = source["plural"].text();
  kind.short_names = source["shortNames"].strings();
  kind.has_status = source["fields"]["status"].present();
  kind.namespaced = source["namespaced"].flag(true);
  for (const JsonView older : source["older"].items()) {
    kind.older.push_back(read_shape(older["version"].text(), older));
  }
  return kind;
}

struct Registry {
  std::vector<Kind> kinds;
  std::vector<Kind> cluster_only;
  Json metadata_schema;
};

const Registry& registry() {
  static const Registry kRegistry = [] {
    const std::vector<Json> documents = parse_yaml(kKindsYaml).value();
    const JsonView source = documents.at(0);
    Registry read;
    read.metadata_schema = expand_schema(source["metadata"]);
    for (const std::string_view family : {"core", "kruise", "opensandbox", "agentsandbox"}) {
      for (const JsonView kind : source[family].items()) {
        (kind["clusterOnly"].flag() ? read.cluster_only : read.kinds).push_back(read_kind(kind));
      }
    }
    return read;
  }();
  return kRegistry;
}

std::string served_kinds() {
  std::vector<std::string> names;
  for (const Kind& kind : kinds::all()) names.push_back(kind.resource());
  return join(names, ", ");
}

}  // namespace

std::string Kind::api_version() const { return group.empty() ? version : group + "/" + version; }

std::string Kind::resource() const { return group.empty() ? plural : plural + "." + group; }

Object Kind::make(const Key& key) const {
  JsonObject metadata;
  if (namespaced) metadata["namespace"] = key.ns;
  if (!key.name.empty()) metadata["name"] = key.name;
  return Object(
      JsonObject{{"apiVersion", api_version()}, {"kind", name}, {"metadata", std::move(metadata)}});
}

namespace kinds {

constexpr std::string_view kKruiseGroup = "agents.kruise.io";

const Kind& at(std::string_view group, std::string_view plural) {
  for (const auto* list : {&registry().kinds, &registry().cluster_only}) {
    for (const Kind& kind : *list) {
      if (kind.plural == plural && kind.group == group) return kind;
    }
  }
  throw std::out_of_range(fmt::format("there is no kind {}.{}", plural, group));
}

const Kind& pod() { return at("", "pods"); }
const Kind& volume_claim() { return at("", "persistentvolumeclaims"); }
const Kind& config_map() { return at("", "configmaps"); }
const Kind& secret() { return at("", "secrets"); }
const Kind& sandbox() { return at(kKruiseGroup, "sandboxes"); }
const Kind& sandbox_set() { return at(kKruiseGroup, "sandboxsets"); }
const Kind& sandbox_template() { return at(kKruiseGroup, "sandboxtemplates"); }
const Kind& sandbox_claim() { return at(kKruiseGroup, "sandboxclaims"); }

std::span<const Kind> all() { return registry().kinds; }

const Json& metadata_schema() { return registry().metadata_schema; }

Result<const Kind*> named(std::string_view name) {
  const std::string lowered = to_lower(name);
  const auto [word, group] = cut(lowered, '.');
  for (const Kind& kind : all()) {
    if (!group.empty() && group != kind.group && group != kind.version + "." + kind.group) continue;
    if (word == kind.plural || equal_ignoring_case(word, kind.name) ||
        std::ranges::count(kind.short_names, word) > 0) {
      return &kind;
    }
  }
  return fail(Code::kNotFound, "there is no kind {}; the kinds are {}", quote(name),
              served_kinds());
}

Result<const Kind*> of(const Object& object) {
  const std::string_view api_version = object["apiVersion"].text();
  const std::string_view name = object["kind"].text();
  if (api_version.empty()) return fail(Code::kInvalid, "apiVersion is required");
  if (name.empty()) return fail(Code::kInvalid, "kind is required");
  for (const Kind& kind : all()) {
    if (kind.name == name && kind.group == split_api_version(api_version).first) return &kind;
  }
  return fail(Code::kInvalid, "there is no kind {} in {}; the kinds are {}", quote(name),
              quote(api_version), served_kinds());
}

}  // namespace kinds
}  // namespace sandbar

#include "objects/crd.h"

namespace sandbar {
namespace {

std::string_view column_type(const Shape& shape, const Column& column) {
  if (column.is_date) return "date";
  JsonView schema = shape.schema;
  for (const std::string_view field : split(std::string_view(column.path).substr(1), '.')) {
    schema = schema["properties"][field];
  }
  return schema["type"].text() == "integer" ? "integer" : "string";
}

// An API server warns of each format that it does not know.
void drop_own_formats(Json& schema) {
  if (!schema.is_object()) return;
  const std::string_view format = JsonView(schema)["format"].text("date-time");
  if (format != "date-time") erase(schema, {"format"});
  for (auto& field : schema.get_object()) drop_own_formats(field.value());
}

Json version_entry(const Kind& kind, const Shape& shape) {
  const bool stored = &shape == &kind;
  Json entry = JsonObject{{"name", shape.version}, {"served", stored}, {"storage", stored}};
  if (!stored) place(entry, {"deprecated"}) = true;
  Json& schema = place(entry, {"schema", "openAPIV3Schema"});
  schema = shape.schema;
  drop_own_formats(schema);
  place(schema, {"properties", "metadata"}) = JsonObject{{"type", "object"}};
  if (kind.has_status) place(entry, {"subresources", "status"}) = JsonObject();
  if (!shape.scale.is_null()) place(entry, {"subresources", "scale"}) = shape.scale;
  for (const Column& column : shape.columns) {
    JsonObject shown{
        {"name", column.name}, {"type", column_type(shape, column)}, {"jsonPath", column.path}};
    if (column.wide_only) shown["priority"] = 1;
    place_array(entry, {"additionalPrinterColumns"}).emplace_back(std::move(shown));
  }
  return entry;
}

}  // namespace

bool is_custom(const Kind& kind) { return !kind.group.empty() && !kind.group.ends_with(".k8s.io"); }

const Kind& crd_kind() { return kinds::at("apiextensions.k8s.io", "customresourcedefinitions"); }

Object crd_of(const Kind& kind) {
  Object crd = crd_kind().make({"", kind.resource()});
  Json& spec = place(crd.json(), {"spec"});
  spec = JsonObject{{"group", kind.group}, {"scope", "Namespaced"}};
  place(spec, {"names"}) = JsonObject{{"kind", kind.name},
                                      {"listKind", kind.name + "List"},
                                      {"plural", kind.plural},
                                      {"singular", to_lower(kind.name)}};
  if (!kind.short_names.empty()) place(spec, {"names", "shortNames"}) = json_of(kind.short_names);
  JsonArray& versions = place_array(spec, {"versions"});
  versions.push_back(version_entry(kind, kind));
  for (const Shape& older : kind.older) versions.push_back(version_entry(kind, older));
  return crd;
}

void convert_through(Object& crd, const Key& service) {
  for (Json& version : place_array(crd.json(), {"spec", "versions"}))
    place(version, {"served"}) = true;
  Json& conversion = place(crd.json(), {"spec", "conversion"});
  place(conversion, {"strategy"}) = "Webhook";
  place_array(conversion, {"webhook", "conversionReviewVersions"}) = JsonArray(1, Json("v1"));
  place(conversion, {"webhook", "clientConfig", "service"}) = JsonObject{
      {"namespace", service.ns}, {"name", service.name}, {"path", "/convert"}, {"port", 443}};
}

}  // namespace sandbar

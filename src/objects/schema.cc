#include "objects/schema.h"

#include "base/times.h"
#include "objects/quantity.h"

namespace sandbar {
namespace {

constexpr std::string_view kFreeForm = "x-kubernetes-preserve-unknown-fields";
constexpr std::string_view kIntOrString = "x-kubernetes-int-or-string";
// An API server ignores a format that it does not know; the embedded store checks these.
constexpr std::string_view kDurationFormat = "go-duration";
constexpr std::string_view kQuantityFormat = "quantity";

JsonObject expand_scalar(std::string_view type) {
  if (type == "any") return {{kFreeForm, true}};
  if (type == "object") return {{"type", "object"}, {kFreeForm, true}};
  if (type == "int-or-string") return {{kIntOrString, true}};
  if (type == "quantity") return {{kIntOrString, true}, {"format", kQuantityFormat}};
  if (type == "time") return {{"type", "string"}, {"format", "date-time"}};
  if (type == "duration") return {{"type", "string"}, {"format", kDurationFormat}};
  const auto choices = split(type, '|');
  if (choices.size() == 1) return {{"type", type}};
  return {{"type", "string"}, {"enum", JsonArray(choices.begin(), choices.end())}};
}

std::string_view type_name(const Json& value) {
  if (value.is_object()) return "object";
  if (value.is_array()) return "array";
  if (value.is_string()) return "string";
  if (value.is_bool()) return "boolean";
  if (value.is_int64()) return "integer";
  return value.is_null() ? "null" : "number";
}

// Extends a field's path for as long as it lives.
class PathStep {
 public:
  PathStep(std::string& path, std::string_view field) : path_(path), length_(path.size()) {
    if (!path.empty() && !field.starts_with('[')) path += '.';
    path += field;
  }
  PathStep(const PathStep&) = delete;
  PathStep& operator=(const PathStep&) = delete;
  ~PathStep() { path_.resize(length_); }

 private:
  std::string& path_;
  size_t length_;
};

Result<> check_scalar(JsonView value, JsonView schema) {
  const std::string_view format = schema["format"].text();
  if (format == "date-time") TRY(parse_time(value.text()));
  if (format == kDurationFormat) TRY(parse_duration(value.text()));
  if (format == kQuantityFormat) TRY(quantity_units(value));
  if (const JsonView least = schema["minimum"];
      least.present() && value.integer() < least.integer()) {
    return fail(Code::kInvalid, "must be at least {}", least.integer());
  }
  if (const JsonView most = schema["maximum"]; most.present() && value.integer() > most.integer()) {
    return fail(Code::kInvalid, "must be at most {}", most.integer());
  }
  const JsonArray& choices = schema["enum"].items();
  if (!choices.empty() && std::ranges::count(choices, value.json()) == 0) {
    return fail(Code::kInvalid, "{} is not one of {}", quote(value.text()),
                join(schema["enum"].strings(), ", "));
  }
  return {};
}

Result<> check_type(const Json& value, JsonView schema) {
  const std::string_view actual = type_name(value);
  std::string_view wanted = schema["type"].text(actual);
  if (schema[kIntOrString].flag() && schema["format"].text() != kQuantityFormat &&
      actual != "string") {
    wanted = "integer";
  }
  if (actual == wanted) return {};
  const bool needs_quotes = wanted == "string" && !value.is_structured() && !value.is_null();
  return fail(Code::kInvalid, "must be of type {}, not {}{}", wanted, actual,
              needs_quotes ? " (put it in quotes)" : "");
}

Result<> conform_at(Json& value, JsonView schema, std::string& path);

Result<> conform_fields(JsonObject& object, JsonView schema, std::string& path) {
  // Erasing moves the last field into the gap.
  for (auto* field = object.begin(); field != object.end();) {
    field = field->value().is_null() ? object.erase(field) : field + 1;
  }
  const JsonView known = schema["properties"];
  for (const auto& [name, field] : known.fields()) {
    const JsonView fallback = JsonView(field)["default"];
    if (fallback.present()) object.emplace(name, fallback.json());
  }
  for (auto& field : object) {
    const PathStep step(path, field.key());
    const JsonView inner = known.present() ? known[field.key()] : schema["additionalProperties"];
    if (!inner.present()) return fail(Code::kInvalid, "unknown field {}", quote(path));
    TRY(conform_at(field.value(), inner, path));
  }
  for (const JsonView name : schema["required"].items()) {
    if (object.contains(name.text())) continue;
    const PathStep step(path, name.text());
    return fail(Code::kInvalid, "{} is required", path);
  }
  return {};
}

Result<> conform_at(Json& value, JsonView schema, std::string& path) {
  if (auto typed = check_type(value, schema); !typed) return typed.error().within(path);
  if (schema[kFreeForm].flag()) return {};
  if (value.is_object() && schema["type"].present()) {
    return conform_fields(value.get_object(), schema, path);
  }
  if (value.is_array() && schema["type"].present()) {
    size_t index = 0;
    for (Json& item : value.get_array()) {
      const PathStep step(path, fmt::format("[{}]", index++));
      TRY(conform_at(item, schema["items"], path));
    }
    return {};
  }
  if (auto checked = check_scalar(value, schema); !checked) return checked.error().within(path);
  return {};
}

}  // namespace

Json expand_schema(JsonView notation) {
  if (notation.json().is_string()) {
    const auto [type, fallback] = cut(notation.text(), '=');
    JsonObject schema = expand_scalar(type);
    if (!fallback.empty()) schema["default"] = parse_json(fallback).value();
    return schema;
  }
  if (notation.json().is_array()) {
    return JsonObject{{"type", "array"}, {"items", expand_schema(notation.at(0))}};
  }
  if (notation["*"].present()) {
    return JsonObject{{"type", "object"}, {"additionalProperties", expand_schema(notation["*"])}};
  }
  Json schema = notation["$"].fields();
  schema.get_object().emplace("type", "object");
  for (const auto& field : notation.fields()) {
    if (field.key() == "$") continue;
    const std::string_view name = cut(field.key(), '!').first;
    if (name.size() < field.key().size()) place_array(schema, {"required"}).emplace_back(name);
    place(schema, {"properties", name}) = expand_schema(field.value());
  }
  return schema;
}

Result<> conform(Json& value, JsonView schema, std::string_view path) {
  std::string growing(path);
  return conform_at(value, schema, growing);
}

}  // namespace sandbar

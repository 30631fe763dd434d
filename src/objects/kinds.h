#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"
#include "base/json.h"
#include "objects/object.h"

namespace sandbar {

// A column of `sandbar get`, after the name.
struct Column {
  std::string name;
  std::string path;  // Such as ".status.phase"; a dot in a field's name is written "\.".
  bool is_date = false;
  bool wide_only = false;
};

// What differs between the served versions of a kind.
struct Shape {
  std::string version;
  Json schema;  // OpenAPI v3, as in a CRD.
  std::vector<Column> columns;
  Json scale;  // The subresource, as in a CRD. Null if there is none.
};

// Its own Shape is that of the stored version. Kinds live as long as the program, and compare by
// address.
struct Kind : Shape {
  std::string group;  // Empty for Kubernetes' own.
  std::string name;
  std::string plural;
  std::vector<std::string> short_names;
  bool has_status = false;
  bool namespaced = true;
  std::vector<Shape> older;

  [[nodiscard]] std::string api_version() const;
  // "pods", "sandboxes.agents.kruise.io".
  [[nodiscard]] std::string resource() const;
  // An object of this kind with nothing but its key.
  [[nodiscard]] Object make(const Key& key) const;
};

namespace kinds {

const Kind& pod();
const Kind& volume_claim();
const Kind& config_map();
const Kind& secret();
const Kind& sandbox();
const Kind& sandbox_set();
const Kind& sandbox_template();
const Kind& sandbox_claim();

// Of any store. There must be one.
const Kind& at(std::string_view group, std::string_view plural);

// Those that both stores have.
std::span<const Kind> all();
// The schema of every object's metadata.
const Json& metadata_schema();
// By name, plural, short name or plural.group, in any case.
Result<const Kind*> named(std::string_view name);
// By the group of the object's apiVersion, and its kind.
Result<const Kind*> of(const Object& object);

}  // namespace kinds
}  // namespace sandbar

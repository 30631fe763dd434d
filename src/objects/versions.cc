#include "objects/versions.h"

#include <vector>

#include "objects/agentsandbox_convert.h"
#include "objects/schema.h"

namespace sandbar {
namespace {

// Null if the kind has no such older version.
const Shape* older_shape(const Kind& kind, std::string_view version) {
  for (const Shape& shape : kind.older) {
    if (shape.version == version) return &shape;
  }
  return nullptr;
}

std::string_view version_written(const Object& object) {
  return cut(object["apiVersion"].text(), '/').second;
}

}  // namespace

Result<> as_refusal(const Result<>& checked, const Object& object) {
  if (checked) return {};
  return checked.error().within(
      fmt::format("{} {} is refused", object["kind"].text(), quote(object.name())));
}

Result<KindVersion> KindVersion::named(std::string_view name) {
  const auto [word, rest] = cut(name, '.');
  const auto [version, group] = cut(rest, '.');
  if (const auto kind = kinds::named(fmt::format("{}.{}", word, group)); kind && !group.empty()) {
    if (const Shape* shape = older_shape(**kind, version)) return KindVersion{*kind, shape};
  }
  TRY_ASSIGN(const Kind* kind, kinds::named(name));
  return KindVersion{kind, kind};
}

Result<KindVersion> KindVersion::of(const Object& object) {
  TRY_ASSIGN(const Kind* kind, kinds::of(object));
  if (object["apiVersion"].text() == kind->api_version()) return KindVersion{kind, kind};
  if (const Shape* shape = older_shape(*kind, version_written(object))) {
    return KindVersion{kind, shape};
  }
  std::vector<std::string> served{kind->api_version()};
  for (const Shape& shape : kind->older) served.push_back(kind->group + "/" + shape.version);
  return fail(Code::kInvalid, "{} {} is refused: apiVersion must be {}", kind->name,
              quote(object.name()), join(served, " or "));
}

std::string KindVersion::resource() const {
  if (shape == kind) return kind->resource();
  return fmt::format("{}.{}.{}", kind->plural, shape->version, kind->group);
}

Result<Object> KindVersion::show(Object stored) const {
  if (shape != kind) TRY(agentsandbox::convert(*kind, stored, shape->version));
  return stored;
}

Result<> to_stored_version(const Kind& kind, Object& object) {
  const Shape* shape = older_shape(kind, version_written(object));
  if (shape == nullptr) return {};
  TRY(conform(object.json(), shape->schema));
  return agentsandbox::convert(kind, object, kind.version);
}

}  // namespace sandbar

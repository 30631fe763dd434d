#pragma once

#include <string>
#include <string_view>

#include "base/error.h"
#include "objects/kinds.h"
#include "objects/object.h"

// Kinds in versions other than the stored one.
namespace sandbar {

// What a store or the API says of an object that it has checked: "<Kind> "<name>" is refused: ...".
Result<> as_refusal(const Result<>& checked, const Object& object);

struct KindVersion {
  const Kind* kind = nullptr;
  const Shape* shape = nullptr;

  // As kinds::named(), and also "plural.version.group" for any served version.
  static Result<KindVersion> named(std::string_view name);
  // The one that the object is written in.
  static Result<KindVersion> of(const Object& object);

  // A name that named() takes.
  [[nodiscard]] std::string resource() const;
  // A stored object, as this version shows it.
  [[nodiscard]] Result<Object> show(Object stored) const;
};

// Checks and defaults an object of an older version by that version's schema, and converts it. Any
// other object is left alone.
Result<> to_stored_version(const Kind& kind, Object& object);

}  // namespace sandbar

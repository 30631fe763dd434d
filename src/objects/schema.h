#pragma once

#include <string_view>

#include "base/error.h"
#include "base/json.h"

namespace sandbar {

// The OpenAPI v3 schema that the short notation of kinds/common.yaml stands for.
Json expand_schema(JsonView notation);

// Drops null fields, fills in defaults, and checks types, required fields and enumerations. An
// unknown field is refused. Errors name the field, starting from `path`.
Result<> conform(Json& value, JsonView schema, std::string_view path = {});

}  // namespace sandbar

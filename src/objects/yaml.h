#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"
#include "base/json.h"

namespace sandbar {

// Each document that is not empty, with the meaning that kubectl gives it: YAML 1.1's booleans and
// numbers, anchors and merge keys. A repeated key is refused. Errors name the line.
Result<std::vector<Json>> parse_yaml(std::string_view text);

std::string to_yaml(const Json& value);

}  // namespace sandbar

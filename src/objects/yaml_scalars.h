#pragma once

#include <string>
#include <string_view>

#include "base/error.h"
#include "base/json.h"

// What kubectl takes YAML's scalars to mean. It is mostly YAML 1.1, without base 60 and dates.
namespace sandbar {

inline constexpr std::string_view kYamlTagPrefix = "tag:yaml.org,2002:";

// Of one without quotes or a tag. A whole number is an integer however it is written.
Result<Json> plain_scalar(std::string_view text);
Result<Json> tagged_scalar(std::string_view text, std::string_view tag);
// JSON's keys are text, so 0x10 becomes "16" and `on` becomes "true".
Result<std::string> key_of_scalar(const Json& value, std::string_view written);

}  // namespace sandbar

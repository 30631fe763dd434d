#include "objects/yaml_scalars.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdlib>

#include "base/encoding.h"

namespace sandbar {
namespace {

bool is_one_of(std::string_view text, std::initializer_list<std::string_view> words) {
  return std::ranges::count(words, text) > 0;
}

std::string_view without_sign(std::string_view text) {
  return text.substr(text.starts_with('-') || text.starts_with('+') ? 1 : 0);
}

// Nothing if it is no integer, or past 64 bits.
std::optional<Json> yaml_integer(std::string_view text) {
  const std::string lowered = to_lower(without_sign(text));
  std::string_view digits = lowered;
  int base = digits.starts_with('0') ? 8 : 10;
  for (const auto& [prefix, radix] : {std::pair("0x", 16), {"0o", 8}, {"0b", 2}}) {
    if (lowered.starts_with(prefix)) std::tie(digits, base) = std::pair(digits.substr(2), radix);
  }
  uint64_t size = 0;
  const auto [end, error] = std::from_chars(digits.begin(), digits.end(), size, base);
  if (error != std::errc() || end != digits.end()) return std::nullopt;
  const bool negative = text.starts_with('-');
  if (size <= uint64_t{INT64_MAX} + (negative ? 1 : 0)) {
    return Json(static_cast<int64_t>(negative ? 0 - size : size));
  }
  if (without_sign(text) != text) return std::nullopt;
  return Json(static_cast<double>(size));
}

std::optional<double> yaml_real(const std::string& text) {
  if (text.empty() || text.find_first_not_of("0123456789.eE+-") != std::string::npos) {
    return std::nullopt;
  }
  char* end = nullptr;
  const double real = std::strtod(text.c_str(), &end);
  return *end == '\0' && std::isfinite(real) ? std::optional(real) : std::nullopt;
}

std::string without_underscores(std::string_view text) {
  std::string digits(text);
  std::erase(digits, '_');
  return digits;
}

// After a leading dot, an underscore must stand between digits.
bool has_stray_underscore(std::string_view text) {
  const auto stray = [](char left, char right) {
    const auto is_digit = [](char c) { return c >= '0' && c <= '9'; };
    return (left == '_' && !is_digit(right)) || (right == '_' && !is_digit(left));
  };
  return text.starts_with('.') &&
         (text.ends_with('_') || std::ranges::adjacent_find(text, stray) != text.end());
}

// kubectl passes it on in its shortest digits, which are then read as an integer if they can be.
Json number_of(double real) {
  std::array<char, 32> digits{};
  const auto shortest = std::to_chars(digits.begin(), digits.end(), real, std::chars_format::fixed);
  const auto whole = shortest.ec == std::errc()
                         ? parse_number<int64_t>(std::string_view(digits.begin(), shortest.ptr))
                         : std::nullopt;
  return whole ? Json(*whole) : Json(real);
}

}  // namespace

Result<Json> plain_scalar(std::string_view text) {
  if (is_one_of(text, {"", "~", "null", "Null", "NULL"})) return Json();
  if (is_one_of(text, {"y", "Y", "yes", "Yes", "YES", "true", "True", "TRUE", "on", "On", "ON"})) {
    return Json(true);
  }
  if (is_one_of(text,
                {"n", "N", "no", "No", "NO", "false", "False", "FALSE", "off", "Off", "OFF"})) {
    return Json(false);
  }
  if (is_one_of(without_sign(text), {".inf", ".Inf", ".INF"}) ||
      is_one_of(text, {".nan", ".NaN", ".NAN"})) {
    return fail(Code::kInvalid, "JSON has no number {}; put it in quotes", text);
  }
  if (text.find_first_of("0123456789.+-") != 0 || has_stray_underscore(text)) return Json(text);
  const std::string digits = without_underscores(text);
  if (auto integer = yaml_integer(digits)) return *std::move(integer);
  const auto real = yaml_real(digits);
  return real ? number_of(*real) : Json(text);
}

Result<Json> tagged_scalar(std::string_view text, std::string_view tag) {
  const std::string_view type =
      tag.starts_with(kYamlTagPrefix) ? tag.substr(kYamlTagPrefix.size()) : "str";
  if (type == "binary") {
    std::string digits(text);
    std::erase(digits, '\n');
    TRY_ASSIGN(const std::string bytes, from_base64(digits));
    if (to_valid_utf8(bytes) == bytes) return Json(bytes);
    return fail(Code::kInvalid, "the bytes of !!binary are not UTF-8");
  }
  if (!is_one_of(type, {"null", "bool", "int", "float"})) return Json(text);
  TRY_ASSIGN(Json value, plain_scalar(text));
  if ((type == "null" && value.is_null()) || (type == "bool" && value.is_bool()) ||
      (type == "float" && value.is_number()) ||
      (type == "int" && value.is_number() && yaml_integer(without_underscores(text)))) {
    return value;
  }
  return fail(Code::kInvalid, "{} is not of type !!{}", quote(text), type);
}

Result<std::string> key_of_scalar(const Json& value, std::string_view written) {
  if (value.is_string()) return JsonView(value).string();
  if (value.is_null() || value.is_structured()) return fail(Code::kInvalid, "a key must be text");
  if (value.is_bool() || (value.is_int64() && yaml_integer(without_underscores(written)))) {
    return to_json(value);
  }
  std::array<char, 32> digits{};
  const auto shortest =
      std::to_chars(digits.begin(), digits.end(), static_cast<float>(value.to_number<double>()),
                    std::chars_format::general);
  return std::string(digits.begin(), shortest.ptr);
}

}  // namespace sandbar

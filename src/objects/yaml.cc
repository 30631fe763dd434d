#include "objects/yaml.h"

#include <yaml-cpp/yaml.h>

#include <cctype>
#include <cmath>

namespace sandbar {
namespace {

// Counted after aliases are expanded, since a few lines of them can stand for gigabytes.
constexpr size_t kMostYamlValues = 1'000'000;
constexpr size_t kMostYamlText = size_t{64} << 20U;

bool is_one_of(std::string_view text, std::initializer_list<std::string_view> words) {
  return std::ranges::count(words, text) > 0;
}

std::optional<int64_t> yaml_integer(std::string_view digits) {
  int base = digits.size() > 1 && digits[0] == '0' ? 8 : 10;
  for (const auto& [prefix, radix] : {std::pair("0x", 16), {"0o", 8}, {"0b", 2}}) {
    if (!digits.starts_with(prefix)) continue;
    digits.remove_prefix(2);
    base = radix;
    break;
  }
  int64_t number = 0;
  const auto [end, error] = std::from_chars(digits.begin(), digits.end(), number, base);
  if (error != std::errc() || end != digits.end() || number < 0) return std::nullopt;
  return number;
}

// What a scalar means when it stands without quotes.
Json plain_scalar(std::string_view text) {
  if (is_one_of(text, {"", "~", "null", "Null", "NULL"})) return nullptr;
  if (is_one_of(text, {"y", "Y", "yes", "Yes", "YES", "true", "True", "TRUE", "on", "On", "ON"})) {
    return true;
  }
  if (is_one_of(text,
                {"n", "N", "no", "No", "NO", "false", "False", "FALSE", "off", "Off", "OFF"})) {
    return false;
  }
  const int sign = text.starts_with('-') ? -1 : 1;
  std::string digits(text.substr(sign < 0 || text.starts_with('+') ? 1 : 0));
  if (digits.find_first_of("0123456789.") != 0) return Json(text);
  std::erase(digits, '_');
  if (const auto integer = yaml_integer(digits)) return sign * *integer;
  const auto real = parse_number<double>(digits);
  if (!real) return Json(text);
  if (std::trunc(*real) == *real && *real < 1e15) return sign * static_cast<int64_t>(*real);
  return sign * *real;
}

class YamlConverter {
 public:
  // Throws YAML::Exception, as the parser does.
  Json convert(const YAML::Node& node, size_t depth) {
    if (depth >= kMaxJsonDepth) {
      refuse(node, fmt::format("nested deeper than {} levels", kMaxJsonDepth));
    }
    text_ += node.Scalar().size();
    if (++values_ > kMostYamlValues || text_ > kMostYamlText) {
      refuse(node, fmt::format("expands to more than {} values or {} MiB", kMostYamlValues,
                               kMostYamlText >> 20U));
    }
    if (node.IsMap()) return convert_map(node, depth);
    if (node.IsSequence()) {
      JsonArray items;
      for (const YAML::Node& item : node) items.push_back(convert(item, depth + 1));
      return items;
    }
    if (!node.IsScalar()) return nullptr;
    if (to_valid_utf8(node.Scalar()) != node.Scalar()) refuse(node, "the text is not UTF-8");
    if (is_one_of(node.Tag(), {"!", "tag:yaml.org,2002:str"})) return Json(node.Scalar());
    return plain_scalar(node.Scalar());
  }

 private:
  [[noreturn]] static void refuse(const YAML::Node& node, const std::string& why) {
    throw YAML::ParserException(node.Mark(), why);
  }

  JsonObject convert_map(const YAML::Node& node, size_t depth) {
    JsonObject fields;
    JsonArray merged;
    for (const auto& entry : node) {
      if (!entry.first.IsScalar()) refuse(entry.first, "a key must be plain text");
      const Json key = convert(entry.first, depth + 1);
      const std::string name = key.is_string() ? JsonView(key).string() : to_json(key);
      Json value = convert(entry.second, depth + 1);
      if (name == "<<" && entry.first.Tag() == "?") {
        if (value.is_array()) {
          merged.insert(merged.end(), value.get_array().begin(), value.get_array().end());
        } else {
          merged.push_back(std::move(value));
        }
      } else if (!fields.emplace(name, std::move(value)).second) {
        refuse(entry.first, fmt::format("the key {} is repeated", quote(name)));
      }
    }
    for (const Json& source : merged) {
      if (!source.is_object()) refuse(node, "<< takes a mapping, or a list of them");
      for (const auto& [name, value] : source.get_object()) fields.emplace(name, value);
    }
    return fields;
  }

  size_t values_ = 0;
  size_t text_ = 0;
};

// Only a word goes without quotes: other readers take more for dates and numbers than we do.
void emit_text(YAML::Emitter& out, std::string_view text) {
  const bool printable = std::ranges::all_of(text, [](char c) { return c >= ' ' && c <= '~'; });
  const bool word = printable && !text.empty() && (std::isalpha(text[0]) != 0 || text[0] == '/');
  if (!word || !plain_scalar(text).is_string()) out << YAML::DoubleQuoted;
  out << std::string(text);
}

void emit_value(YAML::Emitter& out, const Json& value) {
  if (value.is_object()) {
    if (value.get_object().empty()) out << YAML::Flow;
    out << YAML::BeginMap;
    for (const auto& [name, field] : value.get_object()) {
      emit_text(out, name);
      emit_value(out, field);
    }
    out << YAML::EndMap;
  } else if (value.is_array()) {
    if (value.get_array().empty()) out << YAML::Flow;
    out << YAML::BeginSeq;
    for (const Json& item : value.get_array()) emit_value(out, item);
    out << YAML::EndSeq;
  } else if (value.is_string()) {
    emit_text(out, value.get_string());
  } else if (value.is_null()) {
    out << YAML::Null;
  } else {
    out << to_json(value);
  }
}

}  // namespace

Result<std::vector<Json>> parse_yaml(std::string_view text) {
  std::vector<Json> documents;
  try {
    YamlConverter converter;
    for (const YAML::Node& node : YAML::LoadAll(std::string(text))) {
      if (!node.IsNull()) documents.push_back(converter.convert(node, 0));
    }
  } catch (const YAML::Exception& error) {
    return fail(Code::kInvalid, "malformed YAML at line {}: {}", error.mark.line + 1, error.msg);
  }
  return documents;
}

std::string to_yaml(const Json& value) {
  YAML::Emitter out;
  emit_value(out, value);
  return std::string(out.c_str()) + "\n";
}

}  // namespace sandbar

#include "agent/message.h"

#include <cctype>
#include <utility>

namespace sandbar::agent {
namespace {

Result<> check_shape(JsonView value, JsonView shape, const std::string& where) {
  if (!value.present() || !shape.present()) return {};
  if (shape.json().is_number()) {
    if (uint32_of(value)) return {};
    return fail(Code::kInvalid, "{} must be a whole number below 2^32", quote(where));
  }
  if (value.json().kind() != shape.json().kind()) {
    return fail(Code::kInvalid, "{} must be of type {}", quote(where),
                boost::json::to_string(shape.json().kind()));
  }
  for (const JsonView item : value.items()) TRY(check_shape(item, shape.at(0), where + "[]"));
  for (const auto& [name, field] : value.fields()) {
    TRY(check_shape(field, shape["*"].present() ? shape["*"] : shape[name],
                    where + "." + std::string(name)));
  }
  return {};
}

// Protobuf's JSON may also spell "watcherId" as "watcher_id". Only top-level names have two words.
JsonObject with_camel_case_names(JsonObject message) {
  JsonObject renamed;
  for (auto& field : message) {
    std::string name;
    bool starts_word = false;
    for (const unsigned char c : field.key()) {
      if (c != '_') name += static_cast<char>(starts_word ? std::toupper(c) : c);
      starts_word = c == '_';
    }
    renamed[name] = std::move(field.value());
  }
  return renamed;
}

}  // namespace

Result<Json> parse_message(std::string_view text, std::string_view shape) {
  auto message = parse_json(text.empty() ? "{}" : text);
  if (!message) return message;
  if (JsonObject* fields = message->if_object())
    *fields = with_camel_case_names(std::move(*fields));
  TRY(check_shape(*message, parse_json(shape).value(), "request"));
  return message;
}

std::optional<uint32_t> uint32_of(JsonView value) {
  if (value.json().is_string()) return parse_number<uint32_t>(value.text());
  const int64_t number = value.integer(-1);
  return std::in_range<uint32_t>(number) ? std::optional<uint32_t>(number) : std::nullopt;
}

}  // namespace sandbar::agent

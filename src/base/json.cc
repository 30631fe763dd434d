#include "base/json.h"

#include <boost/json/parser.hpp>
#include <boost/json/serialize.hpp>

namespace sandbar {
namespace {

void append_pretty(std::string& out, const Json& value, size_t depth) {
  const JsonView view(value);
  if (view.fields().empty() && view.items().empty()) {
    out += to_json(value);
    return;
  }
  const auto new_line = [&out](size_t indent) { out.append("\n").append(indent * 2, ' '); };
  out += value.is_object() ? '{' : '[';
  for (const auto& [name, field] : view.fields()) {
    new_line(depth + 1);
    out += to_json(Json(name)) + ": ";
    append_pretty(out, field, depth + 1);
    out += ',';
  }
  for (const Json& item : view.items()) {
    new_line(depth + 1);
    append_pretty(out, item, depth + 1);
    out += ',';
  }
  out.pop_back();
  new_line(depth);
  out += value.is_object() ? '}' : ']';
}

}  // namespace

Result<Json> parse_json(std::string_view text) {
  boost::json::parse_options options;
  options.max_depth = kMaxJsonDepth;
  boost::json::parser parser({}, options);
  boost::system::error_code error;
  const size_t used = parser.write(text.data(), text.size(), error);
  if (error) return fail(Code::kInvalid, "malformed JSON at byte {}: {}", used, error.message());
  return Result<Json>(boost::system::in_place_value, parser.release());
}

std::string to_json(const Json& value) {
  std::string text = boost::json::serialize(value);
  const bool ascii = std::ranges::all_of(text, [](unsigned char c) { return c < 0x80; });
  return ascii ? text : to_valid_utf8(text);
}

std::string to_pretty_json(const Json& value) {
  std::string out;
  append_pretty(out, value, 0);
  return out;
}

JsonView::JsonView() {
  static const Json kNull;
  value_ = &kNull;
}

JsonView JsonView::operator[](std::string_view field) const {
  const Json* found = fields().if_contains(field);
  return found != nullptr ? JsonView(*found) : JsonView();
}

JsonView JsonView::at(size_t index) const {
  const Json* found = items().if_contains(index);
  return found != nullptr ? JsonView(*found) : JsonView();
}

std::string_view JsonView::text(std::string_view fallback) const {
  return value_->is_string() ? std::string_view(value_->get_string()) : fallback;
}

int64_t JsonView::integer(int64_t fallback) const {
  boost::system::error_code error;
  const auto number = value_->to_number<int64_t>(error);
  return error ? fallback : number;
}

bool JsonView::flag(bool fallback) const {
  return value_->is_bool() ? value_->get_bool() : fallback;
}

const JsonArray& JsonView::items() const {
  static const JsonArray kNone;
  return value_->is_array() ? value_->get_array() : kNone;
}

const JsonObject& JsonView::fields() const {
  static const JsonObject kNone;
  return value_->is_object() ? value_->get_object() : kNone;
}

std::vector<std::string> JsonView::strings() const {
  std::vector<std::string> all;
  for (const JsonView item : items()) all.push_back(item.string());
  return all;
}

StringMap JsonView::string_map() const {
  StringMap map;
  for (const auto& [name, value] : fields()) map.emplace(name, JsonView(value).text());
  return map;
}

Json& place(Json& root, std::initializer_list<std::string_view> path) {
  Json* at = &root;
  for (const std::string_view field : path) {
    JsonObject& object = at->is_object() ? at->get_object() : at->emplace_object();
    // operator[] grows a full object even for a key that it has, which moves every field.
    at = object.if_contains(field);
    if (at == nullptr) at = &object[field];
  }
  return *at;
}

JsonArray& place_array(Json& root, std::initializer_list<std::string_view> path) {
  Json& at = place(root, path);
  return at.is_array() ? at.get_array() : at.emplace_array();
}

void erase(Json& root, std::initializer_list<std::string_view> path) {
  Json* at = &root;
  for (const std::string_view& field : path) {
    if (at == nullptr || !at->is_object()) return;
    if (&field == std::prev(path.end())) {
      at->get_object().erase(field);
    } else {
      at = at->get_object().if_contains(field);
    }
  }
}

JsonObject json_of(const StringMap& map) {
  JsonObject object;
  for (const auto& [name, value] : map) object[name] = value;
  return object;
}

JsonArray json_of(const std::vector<std::string>& strings) {
  JsonArray array;
  for (const std::string& text : strings) array.emplace_back(text);
  return array;
}

}  // namespace sandbar

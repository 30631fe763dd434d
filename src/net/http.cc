#include "net/http.h"

#include <algorithm>
#include <cctype>
#include <charconv>

namespace sandbar::net {
namespace {

auto named(std::string_view name) {
  return [name](const Headers::Field& field) {
    return field.first.size() == name.size() && equal_ignoring_case(field.first, name);
  };
}

// As browsers do, a '%' that starts no escape stands for itself; `malformed` tells of it.
std::string decode_escapes(std::string_view text, bool plus_is_space, bool& malformed) {
  std::string decoded;
  decoded.reserve(text.size());
  for (size_t i = 0; i < text.size(); ++i) {
    char c = plus_is_space && text[i] == '+' ? ' ' : text[i];
    if (c == '%') {
      const std::string_view digits = text.substr(i + 1, 2);
      unsigned char byte = 0;
      if (digits.size() == 2 &&
          std::from_chars(digits.begin(), digits.end(), byte, 16).ptr == digits.end()) {
        c = static_cast<char>(byte);
        i += 2;
      } else {
        malformed = true;
      }
    }
    decoded += c;
  }
  return decoded;
}

}  // namespace

std::string_view Headers::get(std::string_view name) const {
  const auto found = std::ranges::find_if(fields_, named(name));
  return found == fields_.end() ? std::string_view() : found->second;
}

bool Headers::has(std::string_view name) const { return std::ranges::any_of(fields_, named(name)); }

size_t Headers::count(std::string_view name) const {
  return static_cast<size_t>(std::ranges::count_if(fields_, named(name)));
}

bool Headers::lists(std::string_view name, std::string_view token) const {
  for (const auto& [field, value] : fields_) {
    if (!equal_ignoring_case(field, name)) continue;
    for (const std::string_view item : split(value, ',')) {
      if (equal_ignoring_case(trim(item), token)) return true;
    }
  }
  return false;
}

void Headers::add(std::string_view name, std::string_view value) {
  constexpr size_t kUsualFields = 8;
  if (fields_.empty()) fields_.reserve(kUsualFields);
  fields_.emplace_back(name, value);
}

void Headers::set(std::string_view name, std::string_view value) {
  Field field(name, value);  // Either may be a view of a field that is about to go.
  erase(field.first);
  fields_.push_back(std::move(field));
}

void Headers::erase(std::string_view name) { std::erase_if(fields_, named(name)); }

std::string_view RequestHead::path() const { return cut(target, '?').first; }

std::vector<Headers::Field> RequestHead::query() const {
  std::vector<Headers::Field> parameters;
  bool tolerated = false;
  for (const std::string_view pair : split(cut(target, '?').second, '&')) {
    if (pair.empty()) continue;
    const auto [name, value] = cut(pair, '=');
    parameters.emplace_back(decode_escapes(name, true, tolerated),
                            decode_escapes(value, true, tolerated));
  }
  return parameters;
}

std::optional<std::string> RequestHead::parameter(std::string_view name) const {
  for (auto& [key, value] : query()) {
    if (key == name) return std::move(value);
  }
  return std::nullopt;
}

Response json_response(int status, const Json& body) {
  Response response{.status = status, .body = to_json(body)};
  response.headers.add("Content-Type", "application/json");
  return response;
}

Response error_response(int status, std::string_view message) {
  Response response = json_response(status, JsonObject{{"code", status}, {"message", message}});
  if (status == 429 || status == 503) response.headers.add("Retry-After", "1");
  return response;
}

Response error_response(const Error& error) {
  return error_response(http_status(error.code), error.message);
}

std::string percent_encode(std::string_view text) {
  std::string encoded;
  for (const char c : text) {
    const auto byte = static_cast<unsigned char>(c);
    if ((byte < 0x80 && std::isalnum(byte) != 0) || c == '-' || c == '.' || c == '_' || c == '~') {
      encoded += c;
    } else {
      encoded += fmt::format("%{:02X}", byte);
    }
  }
  return encoded;
}

Result<std::string> percent_decode(std::string_view text, bool plus_is_space) {
  bool malformed = false;
  std::string decoded = decode_escapes(text, plus_is_space, malformed);
  if (malformed) return fail(Code::kInvalid, "{} has a % without two hex digits", quote(text));
  return decoded;
}

}  // namespace sandbar::net

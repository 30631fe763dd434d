#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/error.h"
#include "base/json.h"
#include "base/text.h"

// HTTP/1.1 messages as plain values.
namespace sandbar::net {

// In order, with repeats. Names compare without case. A value cannot break out of its line when it
// is written.
class Headers {
 public:
  using Field = std::pair<std::string, std::string>;

  // The first value of that name, or empty.
  [[nodiscard]] std::string_view get(std::string_view name) const;
  [[nodiscard]] bool has(std::string_view name) const;
  [[nodiscard]] size_t count(std::string_view name) const;
  // Whether a comma-separated header, such as Connection, lists `token` in any case.
  [[nodiscard]] bool lists(std::string_view name, std::string_view token) const;
  void add(std::string_view name, std::string_view value);
  void set(std::string_view name, std::string_view value);
  void erase(std::string_view name);
  [[nodiscard]] const std::vector<Field>& fields() const { return fields_; }

 private:
  std::vector<Field> fields_;
};

struct RequestHead {
  std::string method;
  std::string target;  // As sent: the path and the query, still encoded.
  Headers headers;

  // The target without its query, still encoded.
  [[nodiscard]] std::string_view path() const;
  // Decoded, with '+' as a space. Repeats are kept, in order.
  [[nodiscard]] std::vector<Headers::Field> query() const;
  // The first parameter of that name.
  [[nodiscard]] std::optional<std::string> parameter(std::string_view name) const;
};

struct ResponseHead {
  int status = 200;
  Headers headers;
  std::optional<uint64_t> length;  // As declared, even in answer to HEAD.
};

struct Response {
  int status = 200;
  Headers headers;
  std::string body;
};

Response json_response(int status, const Json& body);
// {"code": <status>, "message": ...}, with Retry-After for 429 and 503.
Response error_response(int status, std::string_view message);
Response error_response(const Error& error);

// All but letters, digits and "-._~" is encoded.
std::string percent_encode(std::string_view text);
Result<std::string> percent_decode(std::string_view text, bool plus_is_space);

}  // namespace sandbar::net

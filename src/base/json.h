#pragma once

#include <boost/json/value.hpp>
#include <cstdint>
#include <initializer_list>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"
#include "base/text.h"

namespace sandbar {

using Json = boost::json::value;
using JsonObject = boost::json::object;
using JsonArray = boost::json::array;

inline constexpr size_t kMaxJsonDepth = 100;

// Fails with kInvalid, and names the byte at which the text stops being JSON.
Result<Json> parse_json(std::string_view text);
// Always valid UTF-8, whatever bytes the strings hold.
std::string to_json(const Json& value);
std::string to_pretty_json(const Json& value);

// Reads JSON of unknown shape without throwing: what is absent, or of another type, reads as empty.
// Does not own the value.
class JsonView {
 public:
  JsonView();
  JsonView(const Json& value) : value_(&value) {}  // NOLINT(google-explicit-constructor)

  JsonView operator[](std::string_view field) const;
  [[nodiscard]] JsonView at(size_t index) const;

  // Neither absent nor null.
  [[nodiscard]] bool present() const { return !value_->is_null(); }
  [[nodiscard]] const Json& json() const { return *value_; }
  [[nodiscard]] std::string_view text(std::string_view fallback = {}) const;
  [[nodiscard]] std::string string() const { return std::string(text()); }
  [[nodiscard]] int64_t integer(int64_t fallback = 0) const;
  [[nodiscard]] bool flag(bool fallback = false) const;
  // for (JsonView item : view.items()), for (const auto& [name, value] : view.fields())
  [[nodiscard]] const JsonArray& items() const;
  [[nodiscard]] const JsonObject& fields() const;
  [[nodiscard]] std::vector<std::string> strings() const;
  [[nodiscard]] StringMap string_map() const;

 private:
  const Json* value_;
};

// The value at `path`, for writing. Each step that is not an object is made one. A field that
// is added may move the others of its object; one that is there moves nothing.
Json& place(Json& root, std::initializer_list<std::string_view> path);
// The array at `path`, made if need be.
JsonArray& place_array(Json& root, std::initializer_list<std::string_view> path);
// Removes the field at `path`, if there is one.
void erase(Json& root, std::initializer_list<std::string_view> path);

JsonObject json_of(const StringMap& map);
JsonArray json_of(const std::vector<std::string>& strings);

}  // namespace sandbar

#pragma once

#include <compare>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "base/json.h"
#include "base/times.h"

namespace sandbar {

// Names an object within its kind.
struct Key {
  std::string ns;
  std::string name;

  auto operator<=>(const Key&) const = default;
  [[nodiscard]] std::string to_string() const { return ns + "/" + name; }
};

// A Kubernetes-shaped object. It is JSON throughout, so fields unknown to us are kept.
// Its namespace is the team that owns it.
class Object {
 public:
  Object() = default;
  explicit Object(Json json) : json_(std::move(json)) {}

  [[nodiscard]] const Json& json() const { return json_; }
  Json& json() { return json_; }
  JsonView operator[](std::string_view field) const { return JsonView(json_)[field]; }

  [[nodiscard]] JsonView metadata() const { return (*this)["metadata"]; }
  [[nodiscard]] JsonView spec() const { return (*this)["spec"]; }
  [[nodiscard]] JsonView status() const { return (*this)["status"]; }

  [[nodiscard]] std::string_view name() const { return metadata()["name"].text(); }
  [[nodiscard]] std::string_view ns() const { return metadata()["namespace"].text(); }
  [[nodiscard]] std::string_view uid() const { return metadata()["uid"].text(); }
  [[nodiscard]] Key key() const { return {std::string(ns()), std::string(name())}; }
  // The resourceVersion, which grows with each write to the kind. 0 if there is none.
  [[nodiscard]] uint64_t version() const;
  [[nodiscard]] int64_t generation() const { return metadata()["generation"].integer(); }
  [[nodiscard]] Time created() const;
  [[nodiscard]] bool deleting() const { return metadata()["deletionTimestamp"].present(); }

  [[nodiscard]] std::string_view label(std::string_view name) const;
  [[nodiscard]] std::string_view annotation(std::string_view name) const;
  void set_label(std::string_view name, std::string_view value);
  void set_annotation(std::string_view name, std::string_view value);

  // The owner reference marked as controller, if any.
  [[nodiscard]] JsonView controller() const;
  [[nodiscard]] bool controlled_by(const Object& owner) const;
  // Makes `owner` the only owner.
  void set_controller(const Object& owner);

 private:
  Json json_;
};

// Objects that were read are shared and never change. To write one, copy it.
using ObjectPtr = std::shared_ptr<const Object>;

// Nothing if the field is absent or not a time.
std::optional<Time> time_of(JsonView field);

struct Condition {
  std::string type;
  bool status = false;
  std::string reason;
  std::string message;
};

JsonView find_condition(JsonView status, std::string_view type);
bool condition_holds(JsonView status, std::string_view type);
// Adds or replaces it. lastTransitionTime moves only when the condition's status does.
void set_condition(Json& status, const Condition& condition, Time now);

}  // namespace sandbar

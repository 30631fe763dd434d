#include "objects/object.h"

namespace sandbar {

uint64_t Object::version() const {
  return parse_number<uint64_t>(metadata()["resourceVersion"].text()).value_or(0);
}

Time Object::created() const { return time_of(metadata()["creationTimestamp"]).value_or(Time()); }

std::string_view Object::label(std::string_view name) const {
  return metadata()["labels"][name].text();
}

std::string_view Object::annotation(std::string_view name) const {
  return metadata()["annotations"][name].text();
}

void Object::set_label(std::string_view name, std::string_view value) {
  Json copy(value);  // `value` may point into this object.
  place(json_, {"metadata", "labels", name}) = std::move(copy);
}

void Object::set_annotation(std::string_view name, std::string_view value) {
  Json copy(value);
  place(json_, {"metadata", "annotations", name}) = std::move(copy);
}

JsonView Object::controller() const {
  for (const JsonView owner : metadata()["ownerReferences"].items()) {
    if (owner["controller"].flag()) return owner;
  }
  return {};
}

bool Object::controlled_by(const Object& owner) const {
  return controller()["uid"].text() == owner.uid();
}

void Object::set_controller(const Object& owner) {
  JsonArray& owners = place_array(json_, {"metadata", "ownerReferences"});
  owners.clear();
  owners.emplace_back(JsonObject{{"apiVersion", owner["apiVersion"].text()},
                                 {"kind", owner["kind"].text()},
                                 {"name", owner.name()},
                                 {"uid", owner.uid()},
                                 {"controller", true},
                                 {"blockOwnerDeletion", true}});
}

std::optional<Time> time_of(JsonView field) {
  if (!field.present()) return std::nullopt;
  const auto time = parse_time(field.text());
  return time ? std::optional(*time) : std::nullopt;
}

JsonView find_condition(JsonView status, std::string_view type) {
  for (const JsonView condition : status["conditions"].items()) {
    if (condition["type"].text() == type) return condition;
  }
  return {};
}

bool condition_holds(JsonView status, std::string_view type) {
  return find_condition(status, type)["status"].text() == "True";
}

void set_condition(Json& status, const Condition& condition, Time now) {
  const std::string_view state = condition.status ? "True" : "False";
  const JsonView before = find_condition(status, condition.type);
  const std::string since =
      before["status"].text() == state ? before["lastTransitionTime"].string() : format_time(now);
  JsonObject entry{{"type", condition.type},
                   {"status", state},
                   {"reason", condition.reason},
                   {"message", condition.message},
                   {"lastTransitionTime", since}};
  JsonArray& conditions = place_array(status, {"conditions"});
  for (Json& existing : conditions) {
    if (&existing != &before.json()) continue;
    existing = std::move(entry);
    return;
  }
  conditions.emplace_back(std::move(entry));
}

}  // namespace sandbar

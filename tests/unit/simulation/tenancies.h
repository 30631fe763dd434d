#pragma once

#include "simulation/agents.h"

namespace sandbar::simulation {

// The rules for an OpenKruise Sandbox, whether it was claimed by a manifest or through the E2B API.
// One claim of one Sandbox is a tenancy, and is known by its lock.
class Tenancies {
 public:
  Tenancies(Stage& stage, Agents& agents);

  // Its owner has been told that it is theirs, and given `token` if that is not empty.
  void begin(const Object& sandbox, std::string_view token = {});
  // Its owner asks for its end.
  void end(const Object& sandbox);

 private:
  void sandbox_changed(const ObjectPtr& before, const ObjectPtr& after);
  void check_owner(const ObjectPtr& before, const ObjectPtr& after);
  void note_use(const Object& sandbox);

  Stage& stage_;
  Agents& agents_;
  std::set<std::string, std::less<>> held_;
  std::set<std::string, std::less<>> ended_;
  StringMap used_by_;  // By pod uid.
};

// Null if it has none.
ObjectPtr pod_of(const Stage& stage, const Object& sandbox);

}  // namespace sandbar::simulation

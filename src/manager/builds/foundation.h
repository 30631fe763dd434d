#pragma once

#include "manager/builds/site.h"

namespace sandbar::manager {

// What a build starts from.
struct Foundation {
  Json blueprint;  // With the build's size, and neither a checkpoint nor a template's defaults.
  Layer layer;
  Json start;                 // That of the template it is built from, if that has one.
  bool is_new_image = false;  // It is yet to be prepared.

  // The blueprint of a sandbox that has the files of `top`.
  [[nodiscard]] Json blueprint_on(const Layer& top) const;
};

// Also stores the recipe's registry login, as a Secret of the team.
Task<Result<Foundation>> lay_foundation(BuildSite& site, const BuildRecord& record,
                                        const Recipe& recipe);

// The names of such Secrets in a blueprint.
std::vector<std::string> build_logins_in(JsonView blueprint);
// Removes those that no template of the team names, and that no build of it but `ended` may need.
Task<> release_logins(BuildSite& site, std::string team, std::vector<std::string> names,
                      std::string ended);

}  // namespace sandbar::manager

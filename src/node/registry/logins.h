#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "base/file.h"
#include "base/json.h"

namespace sandbar::node::registry {

// "user:password"
using Login = std::string;

// From Docker's config.json, or the bare "auths" of one, for an image's canonical name. Of the
// keys that lead to the image ("registry", "*.domain", "https://registry/team"), the closest wins.
std::optional<Login> find_login(JsonView config, std::string_view image);

// Where `docker login` writes, for this process's user.
Path default_docker_config();
// Null if there is no such file.
Result<Json> read_docker_config(const Path& path);

// Of a WWW-Authenticate header: the bearer's, if it lists several. The scheme and the names are in
// lower case.
struct Challenge {
  std::string scheme;
  StringMap parameters;
};
Challenge parse_challenge(std::string_view header);

}  // namespace sandbar::node::registry

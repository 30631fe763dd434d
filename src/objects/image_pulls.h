#pragma once

#include <string>
#include <string_view>

#include "base/json.h"

// What a pod says about where its images come from.
namespace sandbar::pod {

// "true" on a pod whose image was named by a key that is not an admin's. The embedded node then
// reaches only public addresses, uses no credentials but the pod's, and takes a cached image only
// if the pod's namespace could have pulled it.
inline constexpr std::string_view kTenantImageAnnotation = "sandbar.dev/tenant-image";
// "true" if the embedded node is to run the agent without the image's entrypoint and command.
inline constexpr std::string_view kAgentOnlyAnnotation = "sandbar.dev/agent-only";

// Of a Secret that `imagePullSecrets` names.
inline constexpr std::string_view kPullSecretType = "kubernetes.io/dockerconfigjson";
inline constexpr std::string_view kPullSecretKey = ".dockerconfigjson";

// The registry at the start of an image's name, or empty if it names none.
inline std::string_view registry_in(std::string_view image) {
  const auto [first, rest] = cut(image, '/');
  const bool is_host = first.find_first_of(".:") != std::string_view::npos || first == "localhost";
  return is_host && !rest.empty() ? first : std::string_view();
}

// The text under kPullSecretKey, with one login for the registry of `image`.
inline std::string docker_config_for(std::string_view image, std::string_view user,
                                     std::string_view password) {
  const std::string_view registry = registry_in(image);
  Json config;
  place(config, {"auths", registry.empty() ? "docker.io" : registry}) =
      JsonObject{{"username", user}, {"password", password}};
  return to_json(config);
}

}  // namespace sandbar::pod

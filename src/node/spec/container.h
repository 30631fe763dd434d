#pragma once

#include <string>

#include "node/images/image_store.h"
#include "node/launcher/requests.h"
#include "node/spec/environment.h"

namespace sandbar::node {

struct PodFacts {
  const Object& pod;
  std::string ip;
  Path volumes;  // Where claims' folders are.
  Lookup lookup;
};

// What a run took from its image, ConfigMaps and Secrets, all of which may change under it.
Json setting_of(const ProcessSpec& process);
// How to run another command in a container that was started with `setting`.
Result<ProcessSpec> plan_process(JsonView container, JsonView setting, const Object& pod);

// Refuses a container in which the agent could not do its work.
Result<> check_agent_container(JsonView container);

// All of the request but where it runs: folder, id_base, cgroups and restarts.
Result<RunRequest> plan_container(JsonView container, const Image& image, const PodFacts& facts);

}  // namespace sandbar::node

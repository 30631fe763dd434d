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

// How the container's own command runs, and so how its probes and hooks do.
Result<ProcessSpec> plan_process(JsonView container, const Image& image, const PodFacts& facts);

// All of the request but where it runs: folder, id_base, cgroups and restarts.
Result<RunRequest> plan_container(JsonView container, const Image& image, const PodFacts& facts);

}  // namespace sandbar::node

#pragma once

#include <vector>

#include "node/spec/container.h"

namespace sandbar::node {

// A parent comes before what is mounted inside it. Fails with kUnavailable while a claim is
// missing.
Result<std::vector<MountSpec>> plan_mounts(JsonView container, const PodFacts& facts,
                                           const StringMap& variables, int64_t memory_limit);

}  // namespace sandbar::node

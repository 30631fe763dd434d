#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "base/file.h"

// The cgroup freezer, of v2 or of v1. Each call takes the cgroups of one container, and none waits.
namespace sandbar::node {

enum class Frost : std::uint8_t { kThawed, kFreezing, kFrozen };

// The one of them that can be frozen. Empty if none can.
Path freezer_of(const std::vector<std::string>& cgroups);
Result<> set_frozen(const std::vector<std::string>& cgroups, bool frozen);
Frost frost_of(const std::vector<std::string>& cgroups);

}  // namespace sandbar::node

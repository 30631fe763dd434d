#pragma once

#include <memory>

#include "node/checkpoints/memory_tool.h"

namespace sandbar::node {

std::unique_ptr<MemoryTool> make_criu_tool();

}  // namespace sandbar::node

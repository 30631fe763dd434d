#pragma once

#include <memory>

#include "node/checkpoints/memory_tool.h"
#include "node/launcher/client.h"

namespace sandbar::node {

// The native launcher's tool. It blocks while it tries `program`, which may be empty; if that
// cannot work here, the tool refuses every pod and says why.
std::unique_ptr<MemoryTool> make_criu_tool(LauncherClient& launcher, const Path& program,
                                           uint64_t disk_reserve);

}  // namespace sandbar::node

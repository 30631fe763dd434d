#include "cli/commands.h"

namespace sandbar::cli {

std::vector<Command> batch_commands() { return {}; }

}  // namespace sandbar::cli

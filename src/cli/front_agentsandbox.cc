#include "cli/front_parts.h"

namespace sandbar::cli {

void add_agentsandbox_front(const FrontSite& /*site*/) {}

}  // namespace sandbar::cli

#include "cli/front_parts.h"

namespace sandbar::cli {

void add_opensandbox_front(const FrontSite& /*site*/) {}

}  // namespace sandbar::cli

#pragma once

#include <string_view>

namespace sandbar::plan {

// Whether `text` is an IP address, and neither private, nor local, nor reserved.
bool is_public_ip(std::string_view text);

}  // namespace sandbar::plan

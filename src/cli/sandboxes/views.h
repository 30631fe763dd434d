#pragma once

#include <string>

#include "base/json.h"
#include "base/times.h"

// Parts of a sandbox's description, for people.
namespace sandbar::cli {

// Until its deadline: "12m", or "-" if it has none or is paused.
std::string time_left(JsonView sandbox, Time now);

// "a=b,c=d", cut at `limit` bytes.
std::string pairs_text(JsonView map, size_t limit);

}  // namespace sandbar::cli

#pragma once

#include <vector>

#include "cli/command.h"
#include "node/images/image_options.h"

namespace sandbar::cli {

// Those of `serve`. They write to `options`, which must outlive them, and set `given`.
std::vector<Flag> image_flags(node::ImageOptions& options, bool& given);

// Adds what the environment says: the proxy, and where Docker keeps its logins.
Result<> read_image_environment(node::ImageOptions& options);

}  // namespace sandbar::cli

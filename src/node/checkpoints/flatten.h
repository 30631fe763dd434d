#pragma once

#include <span>

#include "base/file.h"

namespace sandbar::node {

// Fills the empty folder `to` with one layer that, over `image`, shows what `layers` show over it.
// Both are lowest first. Files are hard links to those of `layers`, so no content is copied.
Result<> flatten_layers(std::span<const Path> image, std::span<const Path> layers, const Path& to);

}  // namespace sandbar::node

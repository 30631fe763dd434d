#pragma once

#include <span>

#include "base/file.h"
#include "node/images/archive_reader.h"
#include "node/images/image_store.h"

namespace sandbar::node::images {

// Writes the tar stream of a layer to the new folder `root`, in overlayfs' form. `lower` are the
// layers that it will lie on, lowest first. The stream is hostile; `root`'s parent must be closed
// to others.
Result<> unpack_layer(Source tar, const Path& root, std::span<const Path> lower,
                      const ImageLimits& limits);

}  // namespace sandbar::node::images

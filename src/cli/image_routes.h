#pragma once

#include "cli/data_dir.h"
#include "manager/router.h"

namespace sandbar::node {
class ImageCache;
}

namespace sandbar::cli {

inline constexpr std::string_view kImagesPath = "/sandbar/v1/images";

// Serves the admin's routes below kImagesPath, for the `image` commands.
void add_image_routes(manager::Router& router, Executor& executor, const DataDir& data_dir,
                      node::ImageCache& cache);

}  // namespace sandbar::cli

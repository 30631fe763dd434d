#pragma once

#include "cli/data_dir.h"
#include "manager/router.h"

namespace sandbar::cli {

// Imports into the folder itself, and shows how far it is if that takes long.
Result<> import_into(const DataDir& data_dir, std::string_view name, const Path& archive);

// Serves PUT /sandbar/v1/images/<name>, whose body is an archive.
void add_image_route(manager::Router& router, Executor& executor, const DataDir& data_dir);

}  // namespace sandbar::cli

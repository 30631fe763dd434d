#pragma once

#include <string_view>

#include "cli/data_dir.h"

// What comes with the program. A build folder and an installation have one layout: bin/, and
// share/sandbar/ beside it.
namespace sandbar::cli {

Path program_folder();
Path shared_file(std::string_view name);
inline constexpr std::string_view kBaseArchive = "base.tar";
// An installation has this in place of the archive.
inline constexpr std::string_view kBaseRecipe = "images/base/build";

// The archive of the base image that the data folder should import, which is built if need be, with
// its progress on standard error. Empty if the folder has the image and there is no newer one.
Result<Path> provide_base_archive(const DataDir& data_dir);
// Imports that archive, and the task executor's.
Result<> import_own_images(const DataDir& data_dir, const Path& base_archive);

}  // namespace sandbar::cli

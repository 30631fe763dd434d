#pragma once

#include <string>

#include "base/file.h"

// The local side of `sandbar cp`. Both block.
namespace sandbar::cli {

// Writes a tar archive in which `source`, with all below it, has the name `name`. Links stay links.
Result<> pack_as(const Path& source, const std::string& name, int sink);

// Unpacks the entry `name`, with all below it, to `target`, whose folder exists. The archive is a
// sandbox's, so it may lead nothing outside that, and makes no device and nothing setuid.
Result<> unpack_to(const Path& target, const std::string& name, int source);

}  // namespace sandbar::cli

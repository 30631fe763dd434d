#pragma once

#include <string>

#include "base/text.h"
#include "net/http.h"

// A file's metadata, kept in extended attributes named user.e2b.<key>.
namespace sandbar::agent {

// From the X-Metadata-<key> headers.
Result<StringMap> requested_metadata(const net::Headers& headers);

// Empty where it cannot be read.
StringMap read_metadata(const std::string& path);
// Keys that `metadata` lacks are removed.
Result<> replace_metadata(int file, const StringMap& metadata);

}  // namespace sandbar::agent

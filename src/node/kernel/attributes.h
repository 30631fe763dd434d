#pragma once

#include <sys/stat.h>

#include <cstdint>
#include <string>

#include "base/file.h"
#include "base/text.h"

// What a file has beside its content. An entry is a name in an open folder, and may be a link,
// which is never followed.
namespace sandbar::node {

// Moves ids from one pod's range to another. The range at 0 is the one in which layers are stored.
struct IdShift {
  uint32_t from = 0;
  uint32_t to = 0;

  // One outside the range becomes nobody.
  [[nodiscard]] uint32_t operator()(uint32_t id) const;
};

// The full name of an attribute that only the node and overlayfs may set, such as "overlay.opaque".
std::string mark_name(std::string_view name);

Result<StringMap> read_xattrs(int folder, const std::string& name);
// File capabilities and access lists hold ids too. Any other value is given back as it is.
std::string shift_xattr(std::string_view name, std::string value, IdShift shift);

// Owner, mode, times and extended attributes, less those in which overlayfs notes inodes.
Result<> copy_attributes(int from, int to, const std::string& name, const struct stat& facts,
                         IdShift shift);

}  // namespace sandbar::node

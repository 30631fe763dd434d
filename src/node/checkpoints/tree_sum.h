#pragma once

#include <cstdint>
#include <string>

#include "base/file.h"

// Walks over a stored tree. All of them block, and none follows a link.
namespace sandbar::node {

struct TreeSum {
  std::string sum;  // XXH3 of 128 bits, in hex: it finds damage, not forgery.
  uint64_t bytes = 0;
  uint64_t entries = 0;
};

// Of names, contents, owners, modes and attributes. A faithful copy has the same.
Result<TreeSum> sum_tree(const Path& top);
// Reads no content, and changes with any write to the tree.
Result<TreeSum> stamp_tree(const Path& top);
// Returns once the whole tree is on the disk.
Result<> sync_tree(const Path& top);

}  // namespace sandbar::node

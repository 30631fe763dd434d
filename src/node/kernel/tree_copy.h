#pragma once

#include <cstdint>
#include <functional>

#include "node/kernel/attributes.h"

namespace sandbar::node {

inline constexpr size_t kDeepestTree = 256;

// Told of each stretch of bytes before it is written, and of a block for each entry. A failure
// ends the copy.
using Allowance = std::function<Result<>(uint64_t bytes)>;

// Fills the empty folder `to`, which nobody else may reach, with all that is in `from`, and gives
// it that folder's attributes. Links, hard links, holes and overlayfs' marks stay what they are. No
// link is followed. It blocks, and needs /proc.
Result<> copy_tree(int from, int to, IdShift shift, const Allowance& allow = {});

// Calls `visit` for each stretch of a file that is not a hole.
Result<> for_each_extent(int file, const std::function<Result<>(off_t from, off_t to)>& visit);

}  // namespace sandbar::node

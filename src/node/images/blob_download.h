#pragma once

#include "node/images/manifest.h"
#include "node/registry/repository.h"

namespace sandbar::node::images {

// Fails with kNoSpace if the disk of `folder` has less than `reserve` free.
Result<> check_reserve(const Path& folder, uint64_t reserve);

// Gives a file with no name, in `folder`, whose digest has been checked. Adds to `counted` as the
// bytes come.
Task<Result<Fd>> download_blob(Executor& executor, registry::Repository& repository, LayerBlob blob,
                               Path folder, uint64_t reserve, uint64_t& counted);

}  // namespace sandbar::node::images

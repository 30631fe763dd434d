#pragma once

#include "store/cache.h"

namespace sandbar {

// Ends when `cache` shows each chosen object no older than the store had it at the call. It costs a
// list, so it is for a decision that no later event would put right. Fails with kConflict while the
// cache shows one that has gone.
Task<Result<>> catch_up_with(Store& store, Cache& cache, ListOptions chosen);

}  // namespace sandbar

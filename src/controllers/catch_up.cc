#include "controllers/catch_up.h"

namespace sandbar {

Task<Result<>> catch_up_with(Store& store, Cache& cache, ListOptions chosen) {
  CO_TRY_ASSIGN(const Listing listing, co_await store.list(cache.kind(), std::move(chosen)));
  for (const ObjectPtr& stored : listing.items) {
    const ObjectPtr held = cache.find(stored->key());
    if (held && held->version() >= stored->version()) continue;
    const auto read = co_await cache.refresh(stored->key());
    if (!read && !read.failed_with(Code::kNotFound)) co_return read.error();
  }
  co_return Result<>();
}

}  // namespace sandbar

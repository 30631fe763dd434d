#include "controllers/catch_up.h"

namespace sandbar {

Task<Result<>> catch_up_with(Store& store, Cache& cache, ListOptions chosen) {
  CO_TRY_ASSIGN(const Listing listing, co_await store.list(cache.kind(), chosen));
  std::set<Key> unlisted;
  for (const auto& [key, held] : cache.all()) {
    if (held->version() <= listing.version && !held->deleting() && chosen.selects(*held)) {
      unlisted.insert(key);
    }
  }
  for (const ObjectPtr& stored : listing.items) {
    unlisted.erase(stored->key());
    const ObjectPtr held = cache.find(stored->key());
    if (held && held->version() >= stored->version()) continue;
    const auto read = co_await cache.refresh(stored->key());
    if (!read && !read.failed_with(Code::kNotFound)) co_return read.error();
  }
  for (const Key& key : unlisted) {
    const auto read = co_await cache.refresh(key);
    if (!read && !read.failed_with(Code::kNotFound)) co_return read.error();
    // Only the watch can take it out.
    if (!read && cache.find(key)) co_return fail(Code::kConflict, "the cache is behind");
  }
  co_return Result<>();
}

}  // namespace sandbar

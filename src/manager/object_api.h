#pragma once

#include "manager/router.h"
#include "objects/versions.h"
#include "store/store.h"

namespace sandbar::manager {

// The routes behind `sandbar apply`, `get` and `delete`, for the admin alone.
class ObjectApi {
 public:
  static constexpr size_t kMostWatches = 1'024;
  // A watcher that falls further behind than either is told so and dropped.
  static constexpr size_t kMostUnsentEvents = 10'000;
  static constexpr size_t kMostUnsentBytes = size_t{64} << 20U;

  ObjectApi(Executor& executor, Store& store, Router& router);

 private:
  Task<Reply> apply(Request& request);
  Task<Result<Json>> apply_once(KindVersion version, const Object& wanted);
  Task<Reply> list(Request& request);
  Task<Reply> watch(Request& request, KindVersion version, ListOptions options);
  Task<Reply> get(Request& request);
  Task<Reply> remove(Request& request);

  Executor& executor_;
  Store& store_;
  Shares watches_{kMostWatches, "watches"};
};

}  // namespace sandbar::manager

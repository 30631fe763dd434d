#pragma once

#include <functional>
#include <memory>

#include "base/file.h"
#include "objects/versions.h"
#include "store/store.h"

namespace sandbar {

inline constexpr size_t kMostObjectBytes = size_t{3} << 19U;  // 1.5 MiB, as in Kubernetes.

struct StoreHooks {
  // Turns an object of another served version into the stored one.
  std::function<Result<>(const Kind&, Object&)> convert = to_stored_version;
  // Has the last word on a new or changed spec, after the kind's own rules. `before` may be null.
  std::function<Result<>(const Kind&, const Object&, const Object* before)> admit;
  // Of all objects, as JSON. Past it none is created, but those that exist can change and end.
  size_t most_bytes = size_t{2} << 30U;
};

// The Store for one machine: objects in memory, each write made durable in SQLite before it shows.
// The caller sees to it that one process uses `file` at a time.
Result<std::unique_ptr<Store>> open_embedded_store(Executor& executor, const Path& file,
                                                   StoreHooks hooks = {});

}  // namespace sandbar

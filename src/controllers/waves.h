#pragma once

#include <vector>

#include "base/async.h"

namespace sandbar {

// Runs `jobs` in order, `width` at a time, and lets other work in between. After a failure it
// starts no more, waits for those under way, and gives that failure.
Task<Result<>> run_in_waves(Executor& executor, std::vector<Task<Result<>>> jobs,
                            size_t width = 16);

// For a job whose value is not needed.
template <class T>
Task<Result<>> without_value(Task<Result<T>> job) {
  CO_TRY(co_await job);
  co_return Result<>();
}

}  // namespace sandbar

#pragma once

#include <type_traits>

#include "base/async.h"

namespace sandbar::node {

inline constexpr Duration kShortagePause = 250ms;

// Repeats `work` for as long as it fails for want of descriptors or memory. It is for steps whose
// failure would be taken for a fact, such as that a process has gone, or leave something behind.
template <class Work, class T = std::invoke_result_t<Work&>>
Task<T> despite_shortage(Executor& executor, Work work) {
  for (;;) {
    T outcome = work();
    if (!outcome.failed_with(Code::kExhausted)) co_return outcome;
    co_await sleep_for(executor, kShortagePause);
  }
}

}  // namespace sandbar::node

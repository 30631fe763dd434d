#pragma once

#include <unistd.h>

#include <optional>
#include <string_view>

#include "base/async.h"
#include "base/file.h"
#include "net/loop.h"

namespace sandbar::cli {

// Unbuffered, so that whoever reads a pipe sees each line as it comes.
inline Result<> print(std::string_view text) { return write_all(STDOUT_FILENO, text); }

inline Task<> stop_after(net::Loop& loop, Task<Result<>> task, Result<>& outcome) {
  co_await next_turn(loop);
  try {
    outcome = co_await task;
  } catch (const std::exception& error) {
    outcome = fail(Code::kInternal, "{}", error.what());
  }
  loop.stop();
}

// Runs the loop until `task` ends.
inline Result<> run_to_end(net::Loop& loop, Task<Result<>> task) {
  Result<> outcome;
  TaskGroup group;
  group.spawn(stop_after(loop, std::move(task), outcome));
  loop.run();
  return outcome;
}

}  // namespace sandbar::cli

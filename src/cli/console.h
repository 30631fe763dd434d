#pragma once

#include <unistd.h>

#include <functional>
#include <memory>
#include <string_view>

#include "base/async.h"
#include "base/file.h"
#include "base/text.h"
#include "net/loop.h"

namespace sandbar::cli {

// Unbuffered, so that whoever reads a pipe sees each line as it comes.
inline Result<> print(std::string_view text) { return write_all(STDOUT_FILENO, text); }

// As kubectl does, a command goes on past one thing that fails, and tells of all at its end.
class Failures {
 public:
  // Whether the next would fail in the same way.
  static bool ends_command(const Error& error) {
    return error.code == Code::kUnauthenticated || error.code == Code::kRefused ||
           error.code == Code::kTimeout;
  }

  // Gives back an error that ends the command.
  Result<> add(const Error& error) {
    messages_.push_back(error.message);
    return ends_command(error) ? outcome() : Result<>();
  }
  [[nodiscard]] Result<> outcome() const {
    if (messages_.empty()) return {};
    return Error{Code::kInvalid, join(messages_, "\nsandbar: ")};
  }

 private:
  std::vector<std::string> messages_;
};

template <class T>
Task<> stop_after(net::Loop& loop, Task<Result<T>> task, Result<T>& outcome) {
  co_await next_turn(loop);
  try {
    outcome = co_await task;
  } catch (const std::exception& error) {
    outcome = fail(Code::kInternal, "{}", error.what());
  }
  loop.stop();
}

// Runs the loop until `task` ends.
template <class T>
Result<T> run_to_end(net::Loop& loop, Task<Result<T>> task) {
  Result<T> outcome;
  TaskGroup group;
  group.spawn(stop_after(loop, std::move(task), outcome));
  loop.run();
  return outcome;
}

// A Command's `run` that gives `work` a loop and the options.
template <class Options>
std::function<Result<>()> on_a_loop(Task<Result<>> (*work)(net::Loop&, const Options&),
                                    std::shared_ptr<Options> options) {
  return [work, options = std::move(options)] {
    net::Loop loop;
    return run_to_end(loop, work(loop, *options));
  };
}

}  // namespace sandbar::cli

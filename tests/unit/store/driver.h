#pragma once

#include <functional>

#include "base/async.h"
#include "net/loop.h"
#include "support/helpers.h"

namespace sandbar {

// Runs the loop until `task` ends, for 30 s at most.
template <class T>
Result<T> run_on(net::Loop& loop, Task<Result<T>> task) {
  const auto keep = [](net::Loop& on, Task<Result<T>> step, Result<T>& outcome) -> Task<> {
    co_await next_turn(on);
    outcome = co_await step;
    on.stop();
  };
  Result<T> outcome;
  TaskGroup group;
  group.spawn(keep(loop, with_timeout(loop, 30s, "the test's step", std::move(task)), outcome));
  loop.run();
  return outcome;
}

// Makes calls synchronous, on a real loop.
class LoopDriver {
 public:
  template <class T>
  Result<T> run(Task<Result<T>> task) {
    return run_on(loop, std::move(task));
  }
  testing::AssertionResult eventually(const std::function<bool()>& holds) {
    return succeeds(run(poll(holds)));
  }

  net::Loop loop;

 private:
  Task<Result<>> poll(const std::function<bool()>& holds) {
    while (!holds()) co_await sleep_for(loop, 1ms);
    co_return Result<>();
  }
};

// What is logged while it lasts.
class CapturedLog {
 public:
  CapturedLog() { testing::internal::CaptureStderr(); }
  CapturedLog(const CapturedLog&) = delete;
  CapturedLog& operator=(const CapturedLog&) = delete;
  ~CapturedLog() { testing::internal::GetCapturedStderr(); }

  const std::string& text() {
    text_ += testing::internal::GetCapturedStderr();
    testing::internal::CaptureStderr();
    return text_;
  }
  size_t lines_with(std::string_view fragment) {
    return std::ranges::count_if(split(text(), '\n'), [fragment](std::string_view line) {
      return line.find(fragment) != std::string_view::npos;
    });
  }

 private:
  std::string text_;
};

}  // namespace sandbar

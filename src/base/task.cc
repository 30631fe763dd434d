#include "base/task.h"

#include <algorithm>
#include <vector>

#include "base/log.h"

namespace sandbar {

// A coroutine that frees itself when it ends, and is listed in its group until then.
struct TaskGroup::Root {
  // NOLINTBEGIN(readability-identifier-naming, readability-convert-member-functions-to-static)
  struct promise_type {
    promise_type(TaskGroup& owner, Task<>& /*task*/) : group(owner) {
      group.running_.insert(address());
    }
    ~promise_type() { group.running_.erase(address()); }

    void* address() { return std::coroutine_handle<promise_type>::from_promise(*this).address(); }
    Root get_return_object() { return {}; }
    std::suspend_never initial_suspend() noexcept { return {}; }
    std::suspend_never final_suspend() noexcept { return {}; }
    void return_void() {}
    void unhandled_exception() { std::terminate(); }

    static inline thread_local uint64_t spawned = 0;
    uint64_t number = ++spawned;
    TaskGroup& group;
  };
  // NOLINTEND(readability-identifier-naming, readability-convert-member-functions-to-static)
};

// NOLINTNEXTLINE(readability-convert-member-functions-to-static): the promise takes `*this`.
TaskGroup::Root TaskGroup::run(Task<> task) {
  try {
    co_await task;
  } catch (const std::exception& error) {
    log::error("a task ended with an exception: {}", error.what());
  }
}

void TaskGroup::spawn(Task<> task) { run(std::move(task)); }

void TaskGroup::cancel() {
  using Handle = std::coroutine_handle<Root::promise_type>;
  // The latest first, and not by address, so that a simulated crash can be replayed.
  while (!running_.empty()) {
    std::vector<void*> tasks(running_.begin(), running_.end());
    std::ranges::sort(tasks, std::greater(),
                      [](void* task) { return Handle::from_address(task).promise().number; });
    for (void* task : tasks) {
      if (running_.contains(task)) Handle::from_address(task).destroy();
    }
  }
}

}  // namespace sandbar

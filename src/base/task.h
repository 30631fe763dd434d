#pragma once

#include <coroutine>
#include <cstddef>
#include <exception>
#include <optional>
#include <utility>

namespace sandbar {

// Keeps the memory of some ended coroutines for the next ones of their size. One request nests
// more of them than malloc keeps at hand.
struct RecycledFrame {
  static void* operator new(size_t bytes);  // NOLINT(misc-new-delete-overloads, cert-dcl54-cpp)
  static void operator delete(void* frame, size_t bytes);
};

template <class T>
struct TaskValue : RecycledFrame {
  std::optional<T> value;
  void return_value(T result) { value.emplace(std::move(result)); }
  T take() { return std::move(*value); }  // NOLINT(bugprone-unchecked-optional-access)
};

template <>
struct TaskValue<void> : RecycledFrame {
  void return_void() {}
  void take() {}
};

// A coroutine that starts when it is awaited, and runs on its awaiter's thread.
//
// Destroying a suspended Task cancels it, with all that it awaits, and is always safe: every
// awaitable in this project withdraws itself when destroyed. So there are no cancellation tokens,
// and a simulated crash is a destructor. A running Task must not cause its own destruction.
//
// Parameters that are references or views must outlive the Task. That holds by itself for
// `co_await f(temporary)`; what is handed to a TaskGroup takes its parameters by value.
template <class T = void>
class [[nodiscard]] Task {
 public:
  // NOLINTBEGIN(readability-identifier-naming, readability-convert-member-functions-to-static)
  struct promise_type : TaskValue<T> {
    struct ResumeAwaiter : std::suspend_always {
      std::coroutine_handle<> await_suspend(std::coroutine_handle<promise_type> self) noexcept {
        return self.promise().awaiter;
      }
    };

    Task get_return_object() {
      return Task(std::coroutine_handle<promise_type>::from_promise(*this));
    }
    std::suspend_always initial_suspend() noexcept { return {}; }
    ResumeAwaiter final_suspend() noexcept { return {}; }
    void unhandled_exception() { exception = std::current_exception(); }

    std::coroutine_handle<> awaiter = std::noop_coroutine();
    std::exception_ptr exception;
  };

  Task(Task&& other) noexcept : handle_(std::exchange(other.handle_, {})) {}
  Task& operator=(Task other) noexcept {
    std::swap(handle_, other.handle_);
    return *this;
  }
  ~Task() {
    if (handle_) handle_.destroy();
  }

  // Starting the task here keeps the stack flat through any number of tasks that never suspend.
  bool await_ready() {
    handle_.resume();
    return handle_.done();
  }
  void await_suspend(std::coroutine_handle<> awaiter) { handle_.promise().awaiter = awaiter; }
  T await_resume() {
    if (handle_.promise().exception) std::rethrow_exception(handle_.promise().exception);
    return handle_.promise().take();
  }
  // NOLINTEND(readability-identifier-naming, readability-convert-member-functions-to-static)

 private:
  explicit Task(std::coroutine_handle<promise_type> handle) : handle_(handle) {}

  std::coroutine_handle<promise_type> handle_;
};

// Owns tasks that nobody awaits. Destruction cancels them, so declare it after what they use.
// An exception that leaves a task is logged, and ends that task alone.
class TaskGroup {
 public:
  TaskGroup() = default;
  TaskGroup(const TaskGroup&) = delete;
  TaskGroup& operator=(const TaskGroup&) = delete;
  ~TaskGroup() { cancel(); }

  // Runs `task` up to its first suspension before returning.
  void spawn(Task<> task);
  void cancel();
  [[nodiscard]] size_t size() const { return size_; }

 private:
  struct Root;
  struct Member;
  Root run(Task<> task);

  Member* latest_ = nullptr;
  size_t size_ = 0;
};

}  // namespace sandbar

#include "base/task.h"

#include <array>

#include "base/log.h"

namespace sandbar {
namespace {

constexpr size_t kFrameStep = 64;
constexpr size_t kFrameSizes = 32;
// A sanitizer must see each frame freed.
#ifdef SANDBAR_SANITIZED
constexpr size_t kMostSpareFrameBytes = 0;
#else
constexpr size_t kMostSpareFrameBytes = size_t{256} << 10U;
#endif

// Each begins with the address of the next. A thread that ends leaves its own behind.
struct SpareFrames {
  std::array<void*, kFrameSizes> by_steps{};
  size_t bytes = 0;
};
thread_local SpareFrames spare_frames;  // NOLINT(*-avoid-non-const-global-variables)

size_t steps_for(size_t bytes) { return (bytes + kFrameStep - 1) / kFrameStep; }

}  // namespace

// NOLINTNEXTLINE(misc-new-delete-overloads, cert-dcl54-cpp)
void* RecycledFrame::operator new(size_t bytes) {
  const size_t steps = steps_for(bytes);
  if (steps >= kFrameSizes || spare_frames.by_steps[steps] == nullptr) {
    return ::operator new(steps * kFrameStep);
  }
  spare_frames.bytes -= steps * kFrameStep;
  void*& first = spare_frames.by_steps[steps];
  return std::exchange(first, *static_cast<void**>(first));
}

void RecycledFrame::operator delete(void* frame, size_t bytes) {
  const size_t steps = steps_for(bytes);
  if (steps >= kFrameSizes || spare_frames.bytes + (steps * kFrameStep) > kMostSpareFrameBytes) {
    ::operator delete(frame);
    return;
  }
  spare_frames.bytes += steps * kFrameStep;
  *static_cast<void**>(frame) = std::exchange(spare_frames.by_steps[steps], frame);
}

// In its group's list for as long as it lasts.
struct TaskGroup::Member : RecycledFrame {
  explicit Member(TaskGroup& owner) : group(owner), earlier(std::exchange(owner.latest_, this)) {
    if (earlier != nullptr) earlier->later = this;
    ++group.size_;
  }
  Member(const Member&) = delete;
  Member& operator=(const Member&) = delete;
  ~Member() {
    (later != nullptr ? later->earlier : group.latest_) = earlier;
    if (earlier != nullptr) earlier->later = later;
    --group.size_;
  }

  TaskGroup& group;
  Member* earlier;
  Member* later = nullptr;
  std::coroutine_handle<> coroutine;
};

// A coroutine that frees itself when it ends.
struct TaskGroup::Root {
  // NOLINTBEGIN(readability-identifier-naming, readability-convert-member-functions-to-static)
  struct promise_type : Member {
    promise_type(TaskGroup& owner, Task<>& /*task*/) : Member(owner) {}

    Root get_return_object() {
      coroutine = std::coroutine_handle<promise_type>::from_promise(*this);
      return {};
    }
    std::suspend_never initial_suspend() noexcept { return {}; }
    std::suspend_never final_suspend() noexcept { return {}; }
    void return_void() {}
    void unhandled_exception() { std::terminate(); }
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
  // The latest first, so that a simulated crash can be replayed.
  while (latest_ != nullptr) latest_->coroutine.destroy();
}

}  // namespace sandbar

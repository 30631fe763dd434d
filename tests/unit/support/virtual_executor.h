#pragma once

#include <deque>
#include <map>
#include <optional>
#include <random>
#include <stdexcept>

#include "base/async.h"

namespace sandbar {

// Runs on the calling thread, in virtual time, with repeatable chance.
class VirtualExecutor final : public Executor {
 public:
  explicit VirtualExecutor(unsigned seed = 1) : random_(seed) {}

  [[nodiscard]] Time now() const override { return now_; }
  void post(Callback callback) override { posted_.push_back(std::move(callback)); }
  Subscription call_after(Duration delay, Callback callback) override;
  void run_blocking(Callback work) override { post(std::move(work)); }
  std::string random_bytes(size_t count) override;

  // Runs all that is due within `span`, and moves the clock by as much.
  void run_for(Duration span);

  // Runs until `task` ends. Throws if it is still waiting after a virtual hour.
  template <class T>
  T finish(Task<T> task) {
    Slot<T> slot(*this);
    bool ended = false;
    TaskGroup group;
    group.spawn(keep(slot, std::move(task), ended));
    const Time limit = now_ + 1h;
    while (!ended) {
      if (!step(limit)) throw std::logic_error("the task never ended");
    }
    Task<T> outcome = slot.take();
    outcome.await_ready();
    return outcome.await_resume();
  }
  void finish(Task<> task) { finish(with_a_result(std::move(task))); }

 private:
  static Task<bool> with_a_result(Task<> task) {
    co_await std::move(task);
    co_return true;
  }
  template <class T>
  static Task<> keep(Slot<T>& slot, Task<T> task, bool& ended) {
    co_await fill_slot(slot, std::move(task));
    ended = true;
  }
  bool step(Time limit);

  Time now_ = std::chrono::sys_days(std::chrono::year(2030) / 1 / 1);
  std::deque<Callback> posted_;
  std::map<std::pair<Time, uint64_t>, Callback> timers_;
  uint64_t next_timer_ = 0;
  std::mt19937 random_;
};

}  // namespace sandbar

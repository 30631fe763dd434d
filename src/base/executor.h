#pragma once

#include <functional>
#include <string>
#include <utility>

#include "base/times.h"

namespace sandbar {

using Callback = std::function<void()>;

// Keeps a timer or a listener registered. Destruction withdraws it: its callback never runs again.
// It may be destroyed from within that callback.
class [[nodiscard]] Subscription {
 public:
  Subscription() = default;
  explicit Subscription(Callback withdraw) : withdraw_(std::move(withdraw)) {}
  Subscription(Subscription&& other) noexcept : withdraw_(std::exchange(other.withdraw_, {})) {}
  Subscription& operator=(Subscription other) noexcept {
    std::swap(withdraw_, other.withdraw_);
    return *this;
  }
  ~Subscription() {
    if (withdraw_) withdraw_();
  }

 private:
  Callback withdraw_;
};

// All that differs from run to run: time, order, threads and chance. net::Loop is the real one and
// tests have a virtual one. Callbacks run one at a time, on the executor's thread, and only that
// thread may call it, unless a method says otherwise.
class Executor {
 public:
  virtual ~Executor() = default;

  [[nodiscard]] virtual Time now() const = 0;
  // Runs `callback` soon, in the order posted. Any thread may call this.
  virtual void post(Callback callback) = 0;
  virtual Subscription call_after(Duration delay, Callback callback) = 0;
  // Runs `work` on another thread, so that it may block. See offload().
  virtual void run_blocking(Callback work) = 0;
  // Fit for secrets. Any thread may call this.
  virtual std::string random_bytes(size_t count) = 0;
};

// Lower-case letters and digits.
std::string random_name(Executor& executor, size_t length);
std::string random_uuid(Executor& executor);

}  // namespace sandbar

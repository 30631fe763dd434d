#pragma once

#include <optional>
#include <string>

#include "base/async.h"

namespace sandbar::agent {

// What a client has yet to be sent. Whoever pushes keeps backlog() within its own limit.
class Outbox {
 public:
  explicit Outbox(Executor& executor) : changed_(executor) {}

  // Does nothing once it is closed.
  void push(std::string_view bytes) {
    if (outcome_) return;
    pending_.append(bytes);
    changed_.notify();
  }
  // What was pushed can still be taken. The first outcome is kept.
  void close(const Result<>& outcome) {
    if (!outcome_) outcome_ = outcome;
    changed_.notify();
  }
  std::string take() {
    changed_.notify();
    return std::exchange(pending_, {});
  }

  [[nodiscard]] size_t backlog() const { return pending_.size(); }
  // Nothing while it is open.
  [[nodiscard]] const std::optional<Result<>>& outcome() const { return outcome_; }
  // Ends after the next push, close or take.
  Signal::Wait changed() { return changed_.wait(); }

 private:
  std::string pending_;
  std::optional<Result<>> outcome_;
  Signal changed_;
};

}  // namespace sandbar::agent

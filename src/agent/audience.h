#pragma once

#include <vector>

#include "agent/outbox.h"

namespace sandbar::agent {

// The clients that follow one command's output. It moves at the pace of the slowest.
class Audience {
 public:
  explicit Audience(Executor& executor) : executor_(executor), changed_(executor) {}

  // Adds `outbox` until it is closed or the task is cancelled.
  Task<Result<>> join(Outbox& outbox);
  [[nodiscard]] bool empty() const { return members_.empty(); }

  // Ends when every member can take more. One that keeps another waiting for kStallTime is dropped.
  Task<> room();
  void send(std::string_view frame);
  // Ends each member's stream well.
  void dismiss();

 private:
  Executor& executor_;
  std::vector<Outbox*> members_;
  Signal changed_;
};

}  // namespace sandbar::agent

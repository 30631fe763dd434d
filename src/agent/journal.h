#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/executor.h"
#include "base/text.h"

namespace sandbar::agent {

// The last things that were done through the agent, for E2B's sandbox logs. It must be told no
// arguments, variables, input, output or tokens: any of them may be a secret.
class Journal {
 public:
  explicit Journal(Executor& executor) : executor_(executor) {}

  void note(std::string_view level, std::string_view logger, std::string_view message,
            StringMap fields);
  void forget();
  // As base/history_protocol.h describes.
  [[nodiscard]] std::string report() const;

 private:
  Executor& executor_;
  std::vector<std::string> entries_;  // As JSON, in a ring.
  size_t oldest_ = 0;
};

}  // namespace sandbar::agent

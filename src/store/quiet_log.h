#pragma once

#include <map>
#include <string>
#include <string_view>

#include "base/executor.h"

namespace sandbar {

// Warnings that cannot flood: one line for each topic in each `interval`, and none for new topics
// while 256 others are that recent.
class QuietLog {
 public:
  explicit QuietLog(Executor& executor, Duration interval = 30s)
      : executor_(executor), interval_(interval) {}

  // Whether the line was written.
  bool warn(std::string_view topic, std::string_view text);

 private:
  struct Topic {
    Time written;
    size_t withheld = 0;
  };

  Executor& executor_;
  Duration interval_;
  std::map<std::string, Topic, std::less<>> topics_;
};

}  // namespace sandbar

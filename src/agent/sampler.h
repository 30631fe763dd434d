#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "agent/usage.h"
#include "base/executor.h"

namespace sandbar::agent {

// The history of a sandbox's usage. A machine holds thousands of idle agents, so one samples ever
// more rarely while its sandbox is quiet, and not at all while nothing runs there.
class Sampler {
 public:
  static constexpr Duration kFirstDelay = 1s;
  static constexpr Duration kInterval = 5s;
  static constexpr Duration kLongestInterval = 15min;
  static constexpr int64_t kQuietMillicores = 20;

  Sampler(Executor& executor, std::function<Usage()> measure);

  // Says that work may be about to begin. It measures nothing yet.
  void stir();
  void forget();
  // As base/history_protocol.h describes. Takes a sample unless there is a fresh one.
  std::string report(bool last_only);

 private:
  struct Sample {
    Time time;
    int64_t millicores = 0;  // On average, since the sample before.
    Usage usage;
  };

  void sample();
  void sample_after(Duration delay);
  void thin_out();

  Executor& executor_;
  std::function<Usage()> measure_;
  std::vector<Sample> samples_;
  Time measured_at_;
  Duration cpu_time_{};
  bool alone_ = false;
  Duration interval_ = kInterval;
  std::optional<Time> due_;
  Subscription timer_;
};

}  // namespace sandbar::agent

#pragma once

#include "base/times.h"

namespace sandbar::plan {

// Counts the rounds in which a pool's members died, so that it replaces them ever more slowly.
class Losses {
 public:
  // The number of such rounds in a row, this one included.
  int note(Time now) {
    count_ = now - last_ < kMemory ? count_ + 1 : 1;
    last_ = now;
    return count_;
  }

 private:
  static constexpr Duration kMemory = 2min;

  int count_ = 0;
  Time last_;
};

}  // namespace sandbar::plan

#pragma once

#include <iterator>
#include <random>

#include "base/executor.h"

namespace sandbar::simulation {

// Uses none of the standard distributions, whose results differ between libraries.
class Dice {
 public:
  explicit Dice(unsigned seed) : random_(seed) {}

  unsigned roll() { return random_(); }
  int below(int limit) { return static_cast<int>(roll() % limit); }
  // Never true for 0.
  bool one_in(int odds) { return odds > 0 && below(odds) == 0; }
  Duration up_to(Duration most) { return Duration(roll() % (most.count() + 1)); }
  // `choices` must not be empty.
  template <class Range>
  auto pick(const Range& choices) {
    return *std::next(choices.begin(), below(static_cast<int>(choices.size())));
  }

 private:
  std::mt19937 random_;
};

}  // namespace sandbar::simulation

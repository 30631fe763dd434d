#pragma once

#include <set>
#include <string>

#include "base/async.h"

namespace sandbar::mounter {

// One task at a time for each name.
class Turns {
 public:
  explicit Turns(Executor& executor) : ended_(executor) {}

  // The turn lasts as long as the result.
  Task<Subscription> take(std::string name) {
    while (!taken_.insert(name).second) co_await ended_.wait();
    Subscription turn([this, name] {
      taken_.erase(name);
      ended_.notify();
    });
    co_return turn;
  }

 private:
  std::set<std::string> taken_;
  Signal ended_;
};

}  // namespace sandbar::mounter

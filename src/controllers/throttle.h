#pragma once

#include <list>
#include <optional>

#include "base/async.h"

namespace sandbar {

// So many turns a second, of which `burst` may be saved up.
class Ration {
 public:
  Ration(size_t per_second, size_t burst);

  // Books a turn, and says how long it is until then. Books none if that is more than `patience`.
  std::optional<Duration> book(Time now, Duration patience = 0s);

 private:
  Duration interval_;
  Duration credit_;
  Duration debt_{};
  Time last_;
};

// Lets so many tasks in at once, in the order in which they came.
class Gate {
 public:
  Gate(Executor& executor, size_t width) : executor_(executor), width_(width) {}

  // A place, for as long as the result lives.
  Task<Subscription> enter();

 private:
  void call_next();

  Executor& executor_;
  size_t width_;
  size_t inside_ = 0;
  std::list<Signal> waiting_;
};

}  // namespace sandbar

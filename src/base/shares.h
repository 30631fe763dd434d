#pragma once

#include <map>
#include <string>
#include <string_view>

#include "base/error.h"
#include "base/executor.h"

namespace sandbar {

// Bounds how much of one thing is in use at once, and refuses at once past that. A user gets no
// more than it leaves free, so that one which stalls cannot starve the rest: half, if it is alone.
class Shares {
 public:
  // `what` is the thing's name, in the plural. `changed` is called after used() has.
  Shares(size_t limit, std::string what, Callback changed = {});

  // `amount`, for as long as the result lives, or kExhausted. A user with no name may take all.
  Result<Subscription> enter(std::string_view user, size_t amount = 1);

  [[nodiscard]] size_t used() const { return used_; }
  [[nodiscard]] size_t limit() const { return limit_; }
  [[nodiscard]] const std::string& what() const { return what_; }

 private:
  size_t limit_;
  std::string what_;
  Callback changed_;
  size_t used_ = 0;
  std::map<std::string, size_t, std::less<>> by_user_;
};

}  // namespace sandbar

#pragma once

#include <string>
#include <string_view>

#include "manager/router.h"

namespace sandbar::manager {

// A 200 whose JSON holds a list of any length. A long one is sent as it is made, so that it takes
// little memory and other requests get their turns.
class ListReply {
 public:
  // `opening` is the text up to and including the list's '['.
  ListReply(Executor& executor, net::Exchange& exchange, net::Headers headers, std::string opening);

  Task<Result<>> add(const Json& item);
  // `closing` begins with the list's ']'. Gives what the route is to return.
  Task<Reply> end(std::string_view closing);

 private:
  Executor& executor_;
  net::Exchange& exchange_;
  net::Response unsent_;
  bool empty_ = true;
  bool started_ = false;
};

}  // namespace sandbar::manager

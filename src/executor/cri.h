#pragma once

#include <string>

#include "base/file.h"
#include "base/json.h"
#include "base/task.h"
#include "net/loop.h"

namespace sandbar::executor {

// The node's container runtime.
class Cri {
 public:
  Cri(net::Loop& loop, Path socket) : loop_(loop), socket_(std::move(socket)) {}

  // `method` is as "RuntimeService.StartContainer". Both messages are those of cri.proto in
  // protobuf's JSON form, where an int64 comes back as a string. Fields that it lacks are dropped.
  Task<Result<Json>> call(std::string method, Json request, Duration limit = 1min);
  [[nodiscard]] const Path& socket() const { return socket_; }

 private:
  net::Loop& loop_;
  Path socket_;
};

}  // namespace sandbar::executor

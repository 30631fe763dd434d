#pragma once

#include <string>

#include "base/file.h"
#include "base/task.h"
#include "net/loop.h"

namespace sandbar::executor {

// One unary gRPC call to a Unix socket, on a connection of its own. `method` is as
// "/package.Service/Method". The status NOT_FOUND is kNotFound, and no other failure is.
Task<Result<std::string>> call_grpc(net::Loop& loop, Path socket, std::string method,
                                    std::string request);

}  // namespace sandbar::executor

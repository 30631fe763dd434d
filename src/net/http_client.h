#pragma once

#include <string_view>

#include "base/task.h"
#include "net/http.h"
#include "net/stream.h"

namespace sandbar::net {

// Sends one request and reads its whole response, failing with kTooLarge past `limit` bytes.
// Adds Content-Length, and a Host if there is none. Bound the wait with with_timeout().
Task<Result<Response>> round_trip(Stream& stream, RequestHead request, std::string_view body,
                                  size_t limit);

}  // namespace sandbar::net

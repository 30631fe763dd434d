#pragma once

#define ZLIB_CONST
#include <zlib.h>

#include <memory>
#include <string>

#include "agent/waits.h"
#include "net/http_server.h"

namespace sandbar::agent {

// A request's body with its Content-Encoding undone, read at a pace that leaves the loop time.
class Body {
 public:
  static Result<Body> of(Executor& executor, net::Exchange& exchange);

  // The next piece, valid until the next read. Empty at the end.
  Task<Result<std::string_view>> read();

 private:
  struct EndInflate {
    void operator()(z_stream* stream) const;
  };

  Body(Executor& executor, net::Exchange& exchange) : exchange_(exchange), pacer_(executor) {}
  Result<std::string_view> inflate_some();

  net::Exchange& exchange_;
  Pacer pacer_;
  std::unique_ptr<z_stream, EndInflate> gzip_;
  std::string inflated_;
  bool inside_member_ = true;
  bool more_to_inflate_ = false;
};

}  // namespace sandbar::agent

#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>

#include "base/task.h"
#include "net/http.h"
#include "net/stream.h"

namespace sandbar::net {

// One request and its response. Bodies stream, with backpressure, and the request's body may be
// read while the response is written. Framing (Content-Length, chunks, HEAD, 100-continue,
// keep-alive) is done here, so a handler sets none of those headers.
class Exchange {
 public:
  virtual ~Exchange() = default;

  [[nodiscard]] virtual const RequestHead& request() const = 0;
  // Whether the client is on this network namespace's loopback.
  [[nodiscard]] virtual bool from_loopback() const { return false; }
  // The next piece of the body, valid until the next read. Empty at the end.
  virtual Task<Result<std::string_view>> read() = 0;
  // The rest of the body, or kTooLarge as soon as it is known to pass `limit`.
  virtual Task<Result<std::string>> read_body(size_t limit) = 0;

  // Either a whole response...
  virtual Task<Result<>> respond(Response response) = 0;
  // ...or one in pieces, each sent at once; chunked unless `length` is given. A handler that ends
  // without finish() breaks the connection, so that the client sees the body is incomplete.
  virtual Task<Result<>> start(int status, Headers headers, std::optional<uint64_t> length) = 0;
  virtual Task<Result<>> write(std::string_view piece) = 0;
  virtual Task<Result<>> finish() = 0;
  // As write() of the next `bytes` of `socket`, which the kernel moves without copying them. False,
  // with nothing done, where it cannot.
  virtual Task<Result<bool>> write_from(AsyncFd& /*socket*/, uint64_t /*bytes*/) {
    co_return false;
  }
  // ...or a head (101, or 200 to CONNECT) after which the connection is the handler's until it
  // ends.
  virtual Task<Result<Stream*>> upgrade(int status, Headers headers) = 0;

  // Ends when the client has gone. It counts as a read: only one may be pending at a time.
  virtual Task<> disconnected() = 0;
};

// A handler is never cancelled because its client went away: its reads and writes fail.
using Handler = std::function<Task<>(Exchange&)>;

struct ServerLimits {
  size_t head_bytes = size_t{64} << 10U;
  size_t connections = 8192;
  // At that limit, a connection that has waited this long for its client gives way to a new one.
  Duration grace_time = 1s;
  // Of heads and whole bodies that are yet to arrive, and of large writes that are yet to be read.
  // Past it, the connection that has held some for longest is given up.
  size_t held_bytes = size_t{256} << 20U;
  Duration head_time = 30s;    // From a request's first byte to the end of its head.
  Duration idle_time = 640s;   // Between requests. The first must begin within `head_time`.
  Duration body_time = 120s;   // For read_body(). A streamed body may take as long as it likes.
  Duration reply_time = 120s;  // For the client to take each MiB of a whole response.
  // How long the input of a closing connection is discarded, so that a client which is still
  // sending gets to read its answer.
  Duration linger_time = 10s;
  Duration handshake_time = 10s;  // For the wrapper.
};

// Serves until it is destroyed, which cancels the handlers.
class HttpServer {
 public:
  // Each connection goes through `wrap`, if there is one.
  static Result<std::unique_ptr<HttpServer>> start(Loop& loop, Fd listener, Handler handler,
                                                   ServerLimits limits = {},
                                                   StreamWrapper wrap = {});
  virtual ~HttpServer() = default;

  // Closes the listener and idle connections, and lets each request under way end its connection.
  // After `limit` it cancels those that are left, and gives their number.
  virtual Task<size_t> drain(Duration limit) = 0;
};

}  // namespace sandbar::net

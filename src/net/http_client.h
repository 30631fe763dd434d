#pragma once

#include <string_view>

#include "base/task.h"
#include "net/http.h"
#include "net/http_server.h"
#include "net/message_reader.h"
#include "net/message_writer.h"
#include "net/stream.h"

namespace sandbar::net {

// Sends one request and reads its whole response, failing with kTooLarge past `limit` bytes.
// Adds Content-Length, and a Host if there is none. Bound the wait with with_timeout().
// It takes nothing from the stream past a 200 to CONNECT, so the tunnel can be used at once.
Task<Result<Response>> round_trip(Stream& stream, RequestHead request, std::string_view body,
                                  size_t limit);

// One request and its response, both in pieces and at the same time if need be.
class Call {
 public:
  static constexpr size_t kHeadBytes = size_t{64} << 10U;

  // The body is chunked unless `length` is given. The head leaves with the first piece, or by
  // itself on the executor's next turn.
  Call(Executor& executor, Stream& stream, const RequestHead& request,
       std::optional<uint64_t> length);

  Task<Result<>> write(std::string_view piece) { return writer_.write(piece); }
  Task<Result<>> finish() { return writer_.finish(); }

  // Skips interim responses other than 101.
  Task<Result<ResponseHead>> response();
  // After response(): the next piece of its body, valid until the next read. Empty at the end.
  Task<Result<std::string_view>> read() { return reader_.read(); }
  Task<Result<std::string>> read_body(size_t limit) { return reader_.read_all(limit); }
  // Passes the rest of a large body on without copying it, if both connections allow that. Else it
  // does nothing.
  Task<Result<>> pour_into(Exchange& exchange);
  // After a 101, or a 200 to CONNECT: the connection, from the first byte after the head.
  Stream& upgraded() { return stream_; }

  // Whether any byte of a response has come.
  [[nodiscard]] bool answered() const { return reader_.begun(); }
  // Whether both messages are complete and the connection can carry another call.
  [[nodiscard]] bool reusable() const;

 private:
  std::string method_;
  BufferedStream stream_;
  MessageReader reader_;
  MessageWriter writer_;
};

}  // namespace sandbar::net

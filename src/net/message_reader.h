#pragma once

#include <memory>
#include <optional>

#include "base/task.h"
#include "net/buffered_stream.h"
#include "net/http_parser.h"

namespace sandbar::net {

// Reads HTTP messages from a stream, leaving what follows each in the stream's buffer. A cancelled
// read loses nothing. After an error, every read gives that error.
class MessageReader {
 public:
  explicit MessageReader(BufferedStream& stream) : stream_(stream) {}

  // Begins the next message. Fails with kTooLarge past `limit` bytes.
  Task<Result<MessageHead>> read_head(MessageKind kind, size_t limit);
  // The next piece of the body, valid until the next read. Empty at the end.
  Task<Result<std::string_view>> read();
  // The rest of the body, or kTooLarge as soon as it is known to pass `limit`.
  Task<Result<std::string>> read_all(size_t limit);
  // kTooLarge if the rest of the body is declared to pass `limit`.
  [[nodiscard]] Result<> check_size(uint64_t limit) const;

  // Of a body with a length.
  [[nodiscard]] uint64_t bytes_due() const { return declared_left_; }
  // For when those have been taken from the stream by another way.
  void skip_body() {
    declared_left_ = 0;
    skipped_ = true;
  }

  [[nodiscard]] bool begun() const { return begun_; }
  [[nodiscard]] bool failed() const { return error_.has_value(); }
  [[nodiscard]] bool done() const { return !failed() && parser_ && (skipped_ || parser_->done()); }
  // Whether the head lets another message follow on this connection.
  [[nodiscard]] bool keep_alive() const { return keep_alive_; }

 private:
  // Parses some of the next `window` bytes, reading more if those in hand are not enough.
  Task<Result<HttpParser::Step>> advance(size_t window);

  BufferedStream& stream_;
  std::unique_ptr<HttpParser> parser_;
  std::optional<Error> error_;
  uint64_t declared_left_ = 0;
  bool skipped_ = false;
  bool begun_ = false;
  bool keep_alive_ = false;
};

}  // namespace sandbar::net

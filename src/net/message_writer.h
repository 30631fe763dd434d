#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "base/async.h"
#include "net/http.h"
#include "net/stream.h"

namespace sandbar::net {

// How a body's end is told.
struct Framing {
  enum class Kind : std::uint8_t { kNone, kLength, kChunks, kClose };

  static Framing of(std::optional<uint64_t> length) {
    return length ? Framing{Kind::kLength, *length} : Framing{Kind::kChunks};
  }

  Kind kind = Kind::kNone;
  uint64_t length = 0;
};

// Heads as they are sent. Content-Length and Transfer-Encoding come from `framing` alone, and no
// text can break out of its place.
std::string format_request_head(const RequestHead& request, Framing framing);
std::string format_response_head(int status, const Headers& headers, Framing framing);

// Writes one HTTP message. Once a write has failed or been cancelled, every later one fails.
class MessageWriter {
 public:
  MessageWriter(Executor& executor, Stream& stream)
      : executor_(executor), stream_(stream), stream_free_(executor) {}

  // An interim response, ahead of start().
  Task<Result<>> write_interim(std::string_view head) { return send({}, head, {}); }
  // The head waits for the first piece, so that they share a packet. With Kind::kNone, pieces are
  // dropped.
  void start(std::string head, Framing framing);
  // Sends the head on the executor's next turn, if nothing has taken it along by then.
  void flush_soon();
  Task<Result<>> flush() { return send({}, {}, {}); }
  Task<Result<>> write(std::string_view piece);
  Task<Result<>> finish();

  // Of a body with a length. What goes to the stream by another way must be noted.
  [[nodiscard]] uint64_t bytes_due() const { return framing_.length; }
  void note_written(uint64_t bytes) { framing_.length -= bytes; }

  [[nodiscard]] bool started() const { return started_; }
  [[nodiscard]] bool finished() const { return finished_; }

 private:
  Task<> flush_head();
  Task<Result<>> send(std::string_view before, std::string_view piece, std::string_view after);

  Executor& executor_;
  Stream& stream_;
  std::string unsent_head_;
  Framing framing_;  // Its length counts down.
  bool started_ = false;
  bool finished_ = false;
  bool broken_ = false;
  bool sending_ = false;
  Signal stream_free_;
  TaskGroup flusher_;
  Subscription flush_due_;
};

}  // namespace sandbar::net

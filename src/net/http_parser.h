#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "base/error.h"
#include "net/http.h"

namespace sandbar::net {

enum class MessageKind : std::uint8_t { kRequest, kResponse, kResponseToHead };

struct MessageHead {
  std::string method;  // With `target`, for a request.
  std::string target;
  int status = 0;  // For a response.
  Headers headers;
  std::optional<uint64_t> length;  // Its Content-Length.
  bool http_1_0 = false;
  bool keep_alive = false;
};

// Parses one HTTP/1 message from bytes that come in any pieces. It does no I/O.
class HttpParser {
 public:
  static constexpr size_t kMaxFields = 256;

  struct Step {
    size_t used = 0;        // None means that more input is needed.
    std::string_view body;  // A part of the input.
  };

  static std::unique_ptr<HttpParser> make(MessageKind kind);
  virtual ~HttpParser() = default;

  // What is not used must be offered again. Framing that two parsers could read differently is
  // refused.
  virtual Result<Step> parse(std::string_view input) = 0;
  // Tells that the input has ended, which completes a body that has no other framing.
  virtual void end_input() = 0;

  [[nodiscard]] virtual bool head_done() const = 0;
  [[nodiscard]] virtual bool done() const = 0;
  virtual MessageHead& head() = 0;
};

std::string_view reason_phrase(int status);

}  // namespace sandbar::net

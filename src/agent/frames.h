#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "base/error.h"

// The frames of a Connect stream: a flag byte, a big-endian u32 length, and that much JSON.
namespace sandbar::agent {

std::string message_frame(std::string_view json);
// The last frame of a response.
std::string end_frame(const Result<>& outcome);

// {"code": "not_found", "message": ...}
std::string connect_error(const Error& error);
int connect_status(Code code);

// Takes a request's bytes, cut anywhere.
class FrameDecoder {
 public:
  explicit FrameDecoder(size_t limit) : limit_(limit) {}

  void feed(std::string_view bytes);
  // The next message, or nothing until more is fed. One past the limit fails by its length alone.
  Result<std::optional<std::string>> next();
  [[nodiscard]] bool mid_frame() const { return used_ < buffer_.size(); }

 private:
  size_t limit_;
  std::string buffer_;
  size_t used_ = 0;
};

}  // namespace sandbar::agent

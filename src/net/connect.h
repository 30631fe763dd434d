#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "net/http.h"

// What both ends of the agent's Connect protocol share. A frame of a stream is a flag byte, a
// big-endian u32 length, and that much JSON.
namespace sandbar::net {

inline constexpr std::string_view kConnectStreamType = "application/connect+json";

std::string message_frame(std::string_view json);
// The last frame of a response.
std::string closing_frame(std::string_view json);

// The head of a call such as "process.Process/Start". `token` and `user` may be empty.
RequestHead connect_call(std::string_view method, std::string_view type, std::string_view token,
                         std::string_view user);

// Takes a stream's bytes, cut anywhere.
class FrameDecoder {
 public:
  // A response's closing frame is given like any message.
  enum class Of : uint8_t { kRequest, kResponse };

  explicit FrameDecoder(size_t limit, Of side = Of::kRequest) : limit_(limit), side_(side) {}

  void feed(std::string_view bytes);
  // The next message, or nothing until more is fed. One past the limit fails by its length alone.
  Result<std::optional<std::string>> next();
  [[nodiscard]] bool mid_frame() const { return used_ < buffer_.size(); }

 private:
  size_t limit_;
  Of side_;
  std::string buffer_;
  size_t used_ = 0;
};

}  // namespace sandbar::net

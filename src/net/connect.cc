#include "net/connect.h"

#include <boost/endian/conversion.hpp>

#include "base/encoding.h"
#include "base/envd.h"

namespace sandbar::net {
namespace {

constexpr size_t kFrameHeadBytes = 5;
constexpr char kMessageFlag = 0;
constexpr char kEndFlag = 2;

std::string frame_of(char flag, std::string_view json) {
  std::string frame(kFrameHeadBytes, flag);
  boost::endian::store_big_u32(reinterpret_cast<unsigned char*>(&frame[1]), json.size());
  frame.append(json);
  return frame;
}

}  // namespace

std::string message_frame(std::string_view json) { return frame_of(kMessageFlag, json); }

std::string closing_frame(std::string_view json) { return frame_of(kEndFlag, json); }

RequestHead connect_call(std::string_view method, std::string_view type, std::string_view token,
                         std::string_view user) {
  RequestHead request{.method = "POST", .target = fmt::format("/{}", method)};
  request.headers.add("Host", "sandbox");
  request.headers.add("Content-Type", type);
  request.headers.add("Connect-Protocol-Version", "1");
  if (!token.empty()) request.headers.add(envd::kTokenHeader, token);
  if (!user.empty()) {
    request.headers.add("Authorization", "Basic " + to_base64(fmt::format("{}:", user)));
  }
  return request;
}

void FrameDecoder::feed(std::string_view bytes) {
  buffer_.erase(0, std::exchange(used_, 0));
  buffer_.append(bytes);
}

Result<std::optional<std::string>> FrameDecoder::next() {
  const std::string_view rest = std::string_view(buffer_).substr(used_);
  if (rest.size() < kFrameHeadBytes) return std::optional<std::string>();
  if (rest[0] != kMessageFlag && (rest[0] != kEndFlag || side_ == Of::kRequest)) {
    return fail(Code::kInvalid, "a frame has flags {}: only plain messages are taken",
                static_cast<unsigned char>(rest[0]));
  }
  const size_t size = boost::endian::load_big_u32(reinterpret_cast<const unsigned char*>(&rest[1]));
  if (size > limit_) {
    return fail(Code::kTooLarge, "a message of {} bytes is over the limit of {}", size, limit_);
  }
  if (rest.size() < kFrameHeadBytes + size) return std::optional<std::string>();
  std::optional<std::string> message(rest.substr(kFrameHeadBytes, size));
  used_ += kFrameHeadBytes + size;
  if (!mid_frame()) {  // A stream may now be idle for hours.
    std::string().swap(buffer_);
    used_ = 0;
  }
  return message;
}

}  // namespace sandbar::net

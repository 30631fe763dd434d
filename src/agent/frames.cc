#include "agent/frames.h"

#include <boost/endian/conversion.hpp>

#include "base/json.h"

namespace sandbar::agent {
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

std::string_view connect_code(Code code) {
  switch (code) {
    case Code::kInvalid:
      return "invalid_argument";
    case Code::kUnauthenticated:
      return "unauthenticated";
    case Code::kForbidden:
      return "permission_denied";
    case Code::kNotFound:
      return "not_found";
    case Code::kAlreadyExists:
      return "already_exists";
    case Code::kTooLarge:
    case Code::kExhausted:
    case Code::kNoSpace:
      return "resource_exhausted";
    case Code::kTimeout:
      return "deadline_exceeded";
    case Code::kUnsupported:
      return "unimplemented";
    default:  // Never "unavailable", which SDKs take to mean that the sandbox is gone.
      return "internal";
  }
}

}  // namespace

std::string message_frame(std::string_view json) { return frame_of(kMessageFlag, json); }

std::string end_frame(const Result<>& outcome) {
  if (outcome) return frame_of(kEndFlag, "{}");
  return frame_of(kEndFlag, fmt::format(R"({{"error":{}}})", connect_error(outcome.error())));
}

std::string connect_error(const Error& error) {
  return to_json(JsonObject{{"code", connect_code(error.code)}, {"message", error.message}});
}

int connect_status(Code code) { return connect_code(code) == "internal" ? 500 : http_status(code); }

void FrameDecoder::feed(std::string_view bytes) {
  buffer_.erase(0, std::exchange(used_, 0));
  buffer_.append(bytes);
}

Result<std::optional<std::string>> FrameDecoder::next() {
  const std::string_view rest = std::string_view(buffer_).substr(used_);
  if (rest.size() < kFrameHeadBytes) return std::optional<std::string>();
  if (rest[0] != kMessageFlag) {
    return fail(Code::kInvalid, "a request frame has flags {}: only plain messages are taken",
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

}  // namespace sandbar::agent

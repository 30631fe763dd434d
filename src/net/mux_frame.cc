#include "net/mux_frame.h"

#include <algorithm>
#include <boost/endian/conversion.hpp>
#include <utility>

namespace sandbar::net {
namespace {

// None of the three occurs in UTF-8, so text is never escaped.
constexpr char kMuxBegin = '\xC0';
constexpr char kMuxEnd = '\xC1';
constexpr char kMuxEscape = '\xF5';
constexpr size_t kMuxHeadBytes = 5;

char toggle_escape(char byte) {
  return static_cast<char>(static_cast<unsigned char>(byte) ^ 0x20U);
}

// Takes the bytes before the first marker off the front of `bytes`.
std::string_view take_plain(std::string_view& bytes) {
  const auto is_marker = [](char c) { return c == kMuxBegin || c == kMuxEnd || c == kMuxEscape; };
  const std::string_view plain(bytes.begin(), std::ranges::find_if(bytes, is_marker));
  bytes.remove_prefix(plain.size());
  return plain;
}

void append_escaped(std::string& out, std::string_view bytes) {
  for (out += take_plain(bytes); !bytes.empty(); out += take_plain(bytes)) {
    out += {kMuxEscape, toggle_escape(bytes[0])};
    bytes.remove_prefix(1);
  }
}

}  // namespace

std::string mux_number(uint32_t number) {
  std::string bytes(sizeof number, '\0');
  boost::endian::store_big_u32(reinterpret_cast<unsigned char*>(bytes.data()), number);
  return bytes;
}

std::optional<uint32_t> read_mux_number(std::string_view bytes) {
  if (bytes.size() < sizeof(uint32_t)) return std::nullopt;
  return boost::endian::load_big_u32(reinterpret_cast<const unsigned char*>(bytes.data()));
}

void append_mux_frame(std::string& out, MuxType type, uint32_t stream, std::string_view payload) {
  out += kMuxBegin;
  append_escaped(out, static_cast<char>(type) + mux_number(stream));
  append_escaped(out, payload);
  out += kMuxEnd;
}

std::optional<MuxFrame> MuxDecoder::next(std::string_view& bytes) {
  while (!bytes.empty()) {
    const std::string_view plain = take_plain(bytes);
    inside_ = inside_ && body_.size() + plain.size() <= kMuxHeadBytes + kMaxMuxPayloadBytes;
    if (inside_ && !plain.empty()) {
      body_ += std::exchange(escaped_, false) ? toggle_escape(plain[0]) : plain[0];
      body_ += plain.substr(1);
    }
    if (bytes.empty()) break;
    const char marker = bytes[0];
    bytes.remove_prefix(1);
    escaped_ = marker == kMuxEscape;
    if (marker == kMuxBegin) {
      body_.clear();
      inside_ = true;
    } else if (marker == kMuxEnd) {
      if (auto frame = finish()) return frame;
    }
  }
  return std::nullopt;
}

std::optional<MuxFrame> MuxDecoder::finish() {
  std::string body = std::exchange(body_, {});
  if (!std::exchange(inside_, false) || body.size() < kMuxHeadBytes) return std::nullopt;
  MuxFrame frame{static_cast<MuxType>(body[0]),
                 read_mux_number(std::string_view(body).substr(1)).value_or(0)};
  frame.payload = std::move(body.erase(0, kMuxHeadBytes));
  return frame;
}

}  // namespace sandbar::net

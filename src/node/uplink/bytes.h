#pragma once

#include <cstdint>
#include <string>
#include <string_view>

// The big-endian fields of network formats.
namespace sandbar::node::uplink {

// A read past the end gives zeros or nothing, and is remembered.
class ByteReader {
 public:
  explicit ByteReader(std::string_view bytes) : rest_(bytes) {}

  std::string_view take(size_t count) {
    if (count > rest_.size()) {
      overrun_ = true;
      return rest_ = {};
    }
    const std::string_view taken = rest_.substr(0, count);
    rest_.remove_prefix(count);
    return taken;
  }
  uint32_t number(size_t width) {
    uint32_t value = 0;
    for (const unsigned char byte : take(width)) value = value << 8U | byte;
    return value;
  }
  // A length, and that many bytes.
  std::string_view counted(size_t width) { return take(number(width)); }

  [[nodiscard]] std::string_view rest() const { return rest_; }
  [[nodiscard]] bool overrun() const { return overrun_; }

 private:
  std::string_view rest_;
  bool overrun_ = false;
};

inline void append_number(std::string& bytes, size_t width, size_t value) {
  while (width-- > 0) bytes += static_cast<char>(value >> (8 * width));
}

inline void overwrite_16(std::string& bytes, size_t offset, uint32_t value) {
  bytes.at(offset) = static_cast<char>(value >> 8U);
  bytes.at(offset + 1) = static_cast<char>(value);
}

}  // namespace sandbar::node::uplink

#include "node/criu/protobuf.h"

namespace sandbar::node::criu {
namespace {

constexpr uint64_t kVarintField = 0;
constexpr uint64_t kBytesField = 2;

Result<uint64_t> take_varint(std::string_view& bytes) {
  uint64_t value = 0;
  for (unsigned shift = 0; shift < 64 && !bytes.empty(); shift += 7) {
    const auto byte = static_cast<uint8_t>(bytes.front());
    bytes.remove_prefix(1);
    value |= uint64_t{byte & 0x7FU} << shift;
    if (byte < 0x80) return value;
  }
  return fail(Code::kInternal, "a number in CRIU's answer does not end");
}

}  // namespace

void Message::put_varint(uint64_t value) {
  for (; value >= 0x80; value >>= 7U) bytes_ += static_cast<char>(value | 0x80U);
  bytes_ += static_cast<char>(value);
}

Message& Message::number(unsigned field, uint64_t value) {
  put_varint((uint64_t{field} << 3U) | kVarintField);
  put_varint(value);
  return *this;
}

Message& Message::text(unsigned field, std::string_view value) {
  put_varint((uint64_t{field} << 3U) | kBytesField);
  put_varint(value.size());
  bytes_ += value;
  return *this;
}

Result<Fields> read_fields(std::string_view bytes) {
  Fields fields;
  while (!bytes.empty()) {
    TRY_ASSIGN(const uint64_t tag, take_varint(bytes));
    TRY_ASSIGN(const uint64_t value, take_varint(bytes));
    if ((tag & 7U) == kVarintField) {
      fields.numbers[tag >> 3U] = value;
    } else if ((tag & 7U) == kBytesField && value <= bytes.size()) {
      fields.texts[tag >> 3U] = bytes.substr(0, value);
      bytes.remove_prefix(value);
    } else {
      return fail(Code::kInternal, "CRIU's answer is malformed");
    }
  }
  return fields;
}

}  // namespace sandbar::node::criu

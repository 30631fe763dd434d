#include "base/state_protocol.h"

namespace sandbar::state_protocol {

void append_number(std::string& bytes, uint64_t number, size_t width) {
  while (width-- > 0) bytes += static_cast<char>(number >> (8 * width));
}

uint64_t take_number(std::string_view& bytes, size_t width) {
  uint64_t number = 0;
  for (const char byte : bytes.substr(0, width)) number = number << 8U | static_cast<uint8_t>(byte);
  bytes.remove_prefix(width);
  return number;
}

void append_record(std::string& bytes, Record type, std::string_view payload) {
  bytes += static_cast<char>(type);
  append_number(bytes, payload.size(), kRecordHeadBytes - 1);
  bytes += payload;
}

void RecordDecoder::feed(std::string_view piece) {
  bytes_.erase(0, std::exchange(used_, 0));
  bytes_ += piece;
}

Result<std::optional<RecordDecoder::Item>> RecordDecoder::next() {
  std::string_view rest = std::string_view(bytes_).substr(used_);
  if (rest.size() < kRecordHeadBytes) return std::optional<Item>();
  const auto type = static_cast<Record>(take_number(rest, 1));
  const uint64_t size = take_number(rest, kRecordHeadBytes - 1);
  if (size > kMostRecordBytes) {
    return fail(Code::kInvalid, "a record of changes has {} bytes, over the limit of {}", size,
                kMostRecordBytes);
  }
  if (rest.size() < size) return std::optional<Item>();
  used_ += kRecordHeadBytes + size;
  return std::optional(Item{type, rest.substr(0, size)});
}

}  // namespace sandbar::state_protocol

#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>

#include "base/error.h"

// The little of Protocol Buffers that CRIU's requests need, which spares the server their runtime.
namespace sandbar::node::criu {

class Message {
 public:
  Message& number(unsigned field, uint64_t value);
  Message& text(unsigned field, std::string_view value);
  Message& message(unsigned field, const Message& value) { return text(field, value.bytes_); }

  [[nodiscard]] const std::string& bytes() const { return bytes_; }

 private:
  void put_varint(uint64_t value);

  std::string bytes_;
};

// The last value of each field.
struct Fields {
  std::map<uint64_t, uint64_t> numbers;
  std::map<uint64_t, std::string> texts;
};

Result<Fields> read_fields(std::string_view bytes);

}  // namespace sandbar::node::criu

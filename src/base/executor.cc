#include "base/executor.h"

#include "base/encoding.h"

namespace sandbar {

std::string random_name(Executor& executor, size_t length) {
  // 32 symbols, so that each is as likely as any other.
  constexpr std::string_view kSymbols = "0123456789abcdefghjkmnpqrstvwxyz";
  std::string name = executor.random_bytes(length);
  for (char& c : name) c = kSymbols[static_cast<unsigned char>(c) % kSymbols.size()];
  return name;
}

std::string random_uuid(Executor& executor) {
  std::string bytes = executor.random_bytes(16);
  bytes[6] = static_cast<char>((bytes[6] & 0x0F) | 0x40);  // Version 4.
  bytes[8] = static_cast<char>((bytes[8] & 0x3F) | 0x80);
  std::string uuid = to_hex(bytes);
  for (const size_t at : {20, 16, 12, 8}) uuid.insert(at, "-");
  return uuid;
}

}  // namespace sandbar

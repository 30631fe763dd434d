#include "base/encoding.h"

#include <openssl/evp.h>

#include <algorithm>

namespace sandbar {

std::string to_hex(std::string_view bytes) {
  constexpr std::string_view kHexDigits = "0123456789abcdef";
  std::string hex;
  for (const unsigned char byte : bytes) hex += {kHexDigits[byte >> 4U], kHexDigits[byte & 15U]};
  return hex;
}

std::string to_base64(std::string_view bytes) {
  std::string text((bytes.size() + 2) / 3 * 4, '\0');
  EVP_EncodeBlock(reinterpret_cast<unsigned char*>(text.data()),
                  reinterpret_cast<const unsigned char*>(bytes.data()),
                  static_cast<int>(bytes.size()));
  return text;
}

Result<std::string> from_base64(std::string_view text) {
  std::string padded(text.substr(0, text.find_last_not_of('=') + 1));
  std::ranges::replace(padded, '-', '+');
  std::ranges::replace(padded, '_', '/');
  const size_t digits = padded.size();
  // OpenSSL would skip white space and read '=' as a zero.
  const bool stray = padded.find_first_of("= \t\r\n") != std::string::npos;
  padded.append((4 - digits % 4) % 4, '=');
  std::string bytes(padded.size() / 4 * 3, '\0');
  if (stray || digits % 4 == 1 ||
      EVP_DecodeBlock(reinterpret_cast<unsigned char*>(bytes.data()),
                      reinterpret_cast<const unsigned char*>(padded.data()),
                      static_cast<int>(padded.size())) < 0) {
    return fail(Code::kInvalid, "malformed base64");
  }
  bytes.resize(digits * 3 / 4);
  return bytes;
}

}  // namespace sandbar

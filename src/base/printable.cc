#include "base/printable.h"

#include "base/text.h"

namespace sandbar {

std::string printable(std::string_view text) {
  std::string plain = to_valid_utf8(text);
  for (size_t at = 0; at < plain.size(); ++at) {
    const auto byte = static_cast<unsigned char>(plain[at]);
    if (byte < ' ' || byte == 0x7F) plain[at] = ' ';
    if (byte == 0xC2 && static_cast<unsigned char>(plain[at + 1]) < 0xA0) plain.replace(at, 2, " ");
  }
  return plain;
}

}  // namespace sandbar

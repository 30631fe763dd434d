#include "objects/unicode.h"

#include <iconv.h>

#include <cstdint>

namespace sandbar {
namespace {

Result<std::string> convert_to_utf8(std::string_view bytes, const char* encoding) {
  std::string source(bytes);
  std::string text(source.size() * 2, '\0');
  char* from = source.data();
  char* to = text.data();
  size_t left = source.size();
  size_t room = text.size();
  iconv_t converter = ::iconv_open("UTF-8", encoding);
  if (reinterpret_cast<intptr_t>(converter) != -1) {
    ::iconv(converter, &from, &left, &to, &room);
    ::iconv_close(converter);
  }
  if (left != 0) return fail(Code::kInvalid, "it cannot be read as {}: save it as UTF-8", encoding);
  text.resize(text.size() - room);
  return text;
}

}  // namespace

Result<std::string> as_utf8(std::string_view bytes) {
  if (bytes.starts_with("\xFE\xFF") || bytes.starts_with('\0')) {
    return convert_to_utf8(bytes, "UTF-16BE");
  }
  if (bytes.starts_with("\xFF\xFE") || (bytes.size() > 1 && bytes[1] == '\0')) {
    return convert_to_utf8(bytes, "UTF-16LE");
  }
  return std::string(bytes);
}

}  // namespace sandbar

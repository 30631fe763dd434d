#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "base/error.h"
#include "base/text.h"

namespace sandbar::agent {

// The parameters of a header value such as `form-data; name="file"`, by lower-case name.
StringMap header_parameters(std::string_view value);

// Reads multipart/form-data cut anywhere, and holds little more than the last piece.
class MultipartParser {
 public:
  enum class Kind : std::uint8_t { kNeedMore, kPartBegin, kData, kPartEnd, kEnd };
  struct Event {
    Kind kind = Kind::kNeedMore;
    std::string_view data;  // Valid until the next feed().
    std::string name;       // These two come with kPartBegin.
    std::string filename;
  };

  static Result<MultipartParser> for_content_type(std::string_view content_type);
  explicit MultipartParser(std::string_view boundary);

  void feed(std::string_view bytes);
  // After kEnd, always kEnd.
  Result<Event> next();

 private:
  enum class State : std::uint8_t { kPreamble, kHead, kBody, kDone };

  [[nodiscard]] std::string_view rest() const { return std::string_view(buffer_).substr(used_); }
  Result<Event> next_head();
  Event next_data();

  std::string delimiter_;
  State state_ = State::kPreamble;
  std::string buffer_ = "\r\n";  // So that the first delimiter looks like the others.
  size_t used_ = 0;
};

}  // namespace sandbar::agent

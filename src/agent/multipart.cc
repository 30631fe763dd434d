#include "agent/multipart.h"

#include <algorithm>
#include <cstring>

#include "agent/bounds.h"
#include "net/http.h"

namespace sandbar::agent {
namespace {

constexpr size_t kMaxBoundaryBytes = 200;
constexpr size_t kMaxPaddingBytes = 256;

// Takes a quoted string off the front of `text`. Browsers do not escape a backslash, so it counts
// as an escape only before another or a quote.
std::string take_quoted(std::string_view& text) {
  std::string value;
  for (text.remove_prefix(1); !text.empty() && text[0] != '"'; text.remove_prefix(1)) {
    if (text.starts_with(R"(\\)") || text.starts_with(R"(\")")) text.remove_prefix(1);
    value += text[0];
  }
  return value;
}

// Undoes the three escapes of HTML forms. Any other '%' is itself.
std::string unescape_filename(std::string name) {
  for (size_t at = 0; (at = name.find('%', at)) != std::string::npos; ++at) {
    const std::string escape = name.substr(at, 3);
    if (escape == "%22" || escape == "%0A" || escape == "%0D") {
      name.replace(at, 3, net::percent_decode(escape, /*plus_is_space=*/false).value());
    }
  }
  return name;
}

// Where `delimiter` is in `text`; or else the first place at which it could yet be.
size_t possible_delimiter(std::string_view text, std::string_view delimiter) {
  const void* found = ::memmem(text.data(), text.size(), delimiter.data(), delimiter.size());
  if (found != nullptr) return static_cast<const char*>(found) - text.data();
  return text.size() - std::min(text.size(), delimiter.size() - 1);
}

}  // namespace

StringMap header_parameters(std::string_view value) {
  StringMap parameters;
  for (std::string_view rest = cut(value, ';').second; !rest.empty();
       rest = cut(rest, ';').second) {
    const size_t end = rest.find_first_of("=;");
    if (end == std::string_view::npos || rest[end] == ';') continue;
    const std::string name = to_lower(trim(rest.substr(0, end)));
    rest = trim(rest.substr(end + 1));
    parameters.emplace(
        name, rest.starts_with('"') ? take_quoted(rest) : std::string(trim(cut(rest, ';').first)));
  }
  return parameters;
}

Result<MultipartParser> MultipartParser::for_content_type(std::string_view content_type) {
  const std::string boundary = header_parameters(content_type)["boundary"];
  if (boundary.empty() || boundary.size() > kMaxBoundaryBytes) {
    return fail(Code::kInvalid, "a multipart boundary must have 1 to {} bytes", kMaxBoundaryBytes);
  }
  return MultipartParser(boundary);
}

MultipartParser::MultipartParser(std::string_view boundary)
    : delimiter_(fmt::format("\r\n--{}", boundary)) {}

void MultipartParser::feed(std::string_view bytes) {
  buffer_.erase(0, std::exchange(used_, 0));
  if (state_ != State::kDone) buffer_.append(bytes);
}

Result<MultipartParser::Event> MultipartParser::next() {
  while (state_ == State::kPreamble) {
    if (next_data().kind == Kind::kNeedMore) return Event();
  }
  if (state_ == State::kDone) return Event{Kind::kEnd};
  return state_ == State::kHead ? next_head() : next_data();
}

MultipartParser::Event MultipartParser::next_data() {
  const std::string_view text = rest();
  size_t data_size = possible_delimiter(text, delimiter_);
  if (data_size == 0) {
    if (text.size() < delimiter_.size() + 2) return {};
    const std::string_view after = text.substr(delimiter_.size());
    if (after.starts_with("--")) {
      state_ = State::kDone;
      return {Kind::kPartEnd};
    }
    const size_t padding =
        std::min({after.find_first_not_of(" \t"), after.size(), kMaxPaddingBytes});
    if (after.size() < padding + 2) return {};
    if (after.substr(padding, 2) == "\r\n") {
      used_ += delimiter_.size() + padding;  // The line's end is left to the head.
      state_ = State::kHead;
      return {Kind::kPartEnd};
    }
    data_size = delimiter_.size();  // It only begins like a delimiter.
  }
  used_ += data_size;
  return {Kind::kData, text.substr(0, data_size)};
}

Result<MultipartParser::Event> MultipartParser::next_head() {
  const std::string_view text = rest().substr(0, kMaxPartHeadBytes);
  const size_t end = text.find("\r\n\r\n");
  if (end == std::string_view::npos) {
    if (text.size() < kMaxPartHeadBytes) return Event();
    return fail(Code::kInvalid, "the head of a part is over {} bytes", kMaxPartHeadBytes);
  }
  Event event{Kind::kPartBegin};
  for (const std::string_view line : split(text.substr(0, end), '\n')) {
    const auto [name, value] = cut(trim(line), ':');
    if (!equal_ignoring_case(name, "Content-Disposition")) continue;
    StringMap parameters = header_parameters(value);
    event.name = parameters["name"];
    event.filename = unescape_filename(parameters["filename"]);
  }
  used_ += end + 4;
  state_ = State::kBody;
  return event;
}

}  // namespace sandbar::agent

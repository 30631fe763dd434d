#include "net/message_writer.h"

#include <algorithm>
#include <array>

#include "net/http_parser.h"

namespace sandbar::net {
namespace {

bool is_visible(char c) { return static_cast<unsigned char>(c) > ' ' && c != '\x7F'; }

constexpr size_t kUsualHeadBytes = 512;

// A method, a target or a field's name.
void append_word(std::string& head, std::string_view word, bool colon_allowed) {
  const auto is_plain = [colon_allowed](char c) {
    return is_visible(c) && (colon_allowed || c != ':');
  };
  while (true) {
    const size_t plain = std::ranges::find_if_not(word, is_plain) - word.begin();
    head += word.substr(0, plain);
    if (plain == word.size()) return;
    head += percent_encode(word.substr(plain, 1));
    word.remove_prefix(plain + 1);
  }
}

void append_fields(std::string& head, const Headers& headers, Framing framing) {
  for (const auto& [name, value] : headers.fields()) {
    if (name.empty() || equal_ignoring_case(name, "Content-Length") ||
        equal_ignoring_case(name, "Transfer-Encoding")) {
      continue;
    }
    append_word(head, name, false);
    head += ": ";
    head += value;
    for (char& c : std::span(head).last(value.size())) c = is_visible(c) || c == '\t' ? c : ' ';
    head += "\r\n";
  }
  if (framing.kind == Framing::Kind::kLength) {
    head.append("Content-Length: ").append(std::to_string(framing.length)).append("\r\n");
  } else if (framing.kind == Framing::Kind::kChunks) {
    head += "Transfer-Encoding: chunked\r\n";
  }
  head += "\r\n";
}

}  // namespace

std::string format_request_head(const RequestHead& request, Framing framing) {
  std::string head;
  head.reserve(kUsualHeadBytes);
  append_word(head, request.method, false);
  head += ' ';
  append_word(head, request.target, true);
  head += " HTTP/1.1\r\n";
  if (!request.headers.has("Host")) head += "Host: localhost\r\n";
  const bool body_expected =
      request.method == "POST" || request.method == "PUT" || request.method == "PATCH";
  if (framing.kind == Framing::Kind::kLength && framing.length == 0 && !body_expected) framing = {};
  append_fields(head, request.headers, framing);
  return head;
}

std::string format_response_head(int status, const Headers& headers, Framing framing) {
  std::string head;
  head.reserve(kUsualHeadBytes);
  head.append("HTTP/1.1 ").append(std::to_string(status)).append(" ");
  head.append(reason_phrase(status)).append("\r\n");
  append_fields(head, headers, framing);
  return head;
}

void MessageWriter::start(std::string head, Framing framing) {
  started_ = true;
  unsent_head_ = std::move(head);
  framing_ = framing;
}

void MessageWriter::flush_soon() {
  flush_due_ = executor_.call_after(0s, [this] { flusher_.spawn(flush_head()); });
}

Task<> MessageWriter::flush_head() {
  co_await next_turn(executor_);
  if (!unsent_head_.empty()) (void)co_await flush();  // The next write reports a failure.
}

Task<Result<>> MessageWriter::write(std::string_view piece) {
  if (!started_ || finished_) co_return fail(Code::kInternal, "write outside a message's body");
  if (piece.empty() || framing_.kind == Framing::Kind::kNone) co_return co_await flush();
  if (framing_.kind == Framing::Kind::kChunks) {
    const std::string size = fmt::format("{:x}\r\n", piece.size());
    co_return co_await send(size, piece, "\r\n");
  }
  if (framing_.kind == Framing::Kind::kLength) {
    if (piece.size() > framing_.length) {
      co_return fail(Code::kInternal, "the body is longer than its Content-Length");
    }
    framing_.length -= piece.size();
  }
  co_return co_await send("", piece, "");
}

Task<Result<>> MessageWriter::finish() {
  if (!started_ || finished_) co_return fail(Code::kInternal, "finish outside a message's body");
  if (framing_.length > 0) {
    co_return fail(Code::kInternal, "the body is shorter than its Content-Length");
  }
  const std::string_view end = framing_.kind == Framing::Kind::kChunks ? "0\r\n\r\n" : "";
  CO_TRY(co_await send("", "", end));
  finished_ = true;
  co_return {};
}

Task<Result<>> MessageWriter::send(std::string_view before, std::string_view piece,
                                   std::string_view after) {
  // Holds the stream, and lets go of it even when the task is cancelled.
  struct Turn {
    explicit Turn(MessageWriter& owner) : writer(owner) { writer.sending_ = true; }
    Turn(const Turn&) = delete;
    Turn& operator=(const Turn&) = delete;
    ~Turn() {
      writer.sending_ = false;
      writer.stream_free_.notify();
    }
    MessageWriter& writer;
  };

  while (sending_) co_await stream_free_.wait();
  if (broken_) co_return fail(Code::kUnavailable, "write: the connection is broken");
  const std::string head = std::exchange(unsent_head_, std::string());
  if (head.empty() && piece.empty() && after.empty()) co_return {};
  if (!head.empty()) flush_due_ = {};
  const Turn turn(*this);
  const std::array<std::string_view, 4> pieces{head, before, piece, after};
  broken_ = true;  // Until all of it is known to have left.
  CO_TRY(co_await stream_.write_pieces(pieces));
  broken_ = false;
  co_return {};
}

}  // namespace sandbar::net

#include "net/message_reader.h"

#include <algorithm>

namespace sandbar::net {
namespace {

Error body_too_large(uint64_t limit) {
  return fail(Code::kTooLarge, "the body is larger than the limit of {} bytes", limit);
}

}  // namespace

Task<Result<HttpParser::Step>> MessageReader::advance(size_t window) {
  Buffer& buffer = stream_.ahead();
  while (true) {
    begun_ = begun_ || !buffer.empty();
    CO_TRY_ASSIGN(const HttpParser::Step step, parser_->parse(buffer.bytes().substr(0, window)));
    buffer.consume(step.used);
    if (step.used > 0) co_return step;
    if (buffer.full() || buffer.bytes().size() >= window) {
      co_return fail(Code::kTooLarge, "{} is too large",
                     parser_->head_done() ? "a chunk's header or trailer" : "the head");
    }
    CO_TRY_ASSIGN(const size_t count, co_await stream_.read_ahead());
    if (count > 0) continue;
    parser_->end_input();
    if (parser_->done()) co_return HttpParser::Step();
    co_return fail(Code::kUnavailable, "the connection closed {}",
                   begun_ ? "in the middle of a message" : "without an answer");
  }
}

Task<Result<MessageHead>> MessageReader::read_head(MessageKind kind, size_t limit) {
  parser_ = HttpParser::make(kind);
  skipped_ = false;
  for (size_t left = limit; !parser_->head_done();) {
    const Result<HttpParser::Step> step = co_await advance(left);
    if (step.failed_with(Code::kTooLarge)) {
      co_return error_.emplace(fail(Code::kTooLarge,
                                    "the head is larger than {} bytes or {} fields", limit,
                                    HttpParser::kMaxFields));
    }
    if (!step) co_return error_.emplace(step.error());
    left -= step->used;
  }
  stream_.ahead().release();
  MessageHead& head = parser_->head();
  keep_alive_ = head.keep_alive;
  declared_left_ = parser_->done() ? 0 : head.length.value_or(0);
  co_return std::move(head);
}

Task<Result<std::string_view>> MessageReader::read() {
  if (error_) co_return *error_;
  while (!done()) {
    const Result<HttpParser::Step> step = co_await advance(Buffer::kCapacity);
    if (!step) co_return error_.emplace(step.error());
    declared_left_ -= std::min<uint64_t>(declared_left_, step->body.size());
    if (!step->body.empty()) co_return step->body;
  }
  stream_.ahead().release();
  co_return std::string_view();
}

Result<> MessageReader::check_size(uint64_t limit) const {
  if (declared_left_ > limit) return body_too_large(limit);
  return {};
}

Task<Result<std::string>> MessageReader::read_all(size_t limit) {
  CO_TRY(check_size(limit));
  std::string body;
  while (true) {
    CO_TRY_ASSIGN(const std::string_view piece, co_await read());
    if (piece.empty()) co_return body;
    if (piece.size() > limit - body.size()) co_return body_too_large(limit);
    body += piece;
  }
}

}  // namespace sandbar::net

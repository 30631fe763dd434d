#include "net/http_parser.h"

// Beast asserts that a last chunk is at least five bytes along, which is up to the peer.
#define BOOST_DISABLE_ASSERTS
#include <boost/assert.hpp>
#include <boost/beast/http/basic_parser.hpp>
#include <boost/beast/http/status.hpp>
#include <limits>

namespace sandbar::net {
namespace {

namespace http = boost::beast::http;
using BeastText = boost::beast::string_view;
using BeastError = boost::beast::error_code;

// Stricter than Beast, which takes lists of lengths and passes over codings that it does not know.
Result<> check_framing(MessageHead& head) {
  const Headers& headers = head.headers;
  if (headers.has("Content-Length")) {
    head.length = parse_number<uint64_t>(headers.get("Content-Length"));
    if (!head.length || headers.count("Content-Length") > 1) {
      return fail(Code::kInvalid, "Content-Length must be one number");
    }
  }
  if (!headers.has("Transfer-Encoding")) return {};
  if (head.length || head.http_1_0) {
    return fail(Code::kInvalid, "Transfer-Encoding cannot go with Content-Length or HTTP/1.0");
  }
  if (headers.count("Transfer-Encoding") > 1 ||
      !equal_ignoring_case(headers.get("Transfer-Encoding"), "chunked")) {
    return fail(Code::kInvalid, "the only Transfer-Encoding supported is chunked");
  }
  return {};
}

template <bool IsRequest>
class BeastParser final : public HttpParser, private http::basic_parser<IsRequest> {
 public:
  explicit BeastParser(bool bodiless) {
    // The reader counts both.
    this->header_limit(std::numeric_limits<uint32_t>::max());
    this->body_limit(std::numeric_limits<uint64_t>::max());
    this->skip(bodiless);
  }

  Result<Step> parse(std::string_view input) override {
    if (input.empty()) return Step{};
    const bool in_head = !head_done();
    BeastError error;
    body_ = {};
    const size_t used = this->put(boost::asio::const_buffer(input.data(), input.size()), error);
    if (head_.headers.fields().size() > kMaxFields) {
      return fail(Code::kTooLarge, "the head has more than {} fields", kMaxFields);
    }
    if (error && error != http::error::need_more) {
      return fail(Code::kInvalid, "malformed HTTP: {}", error.message());
    }
    if (in_head && head_done()) {
      head_.keep_alive = this->keep_alive();
      TRY(check_framing(head_));
    }
    return Step{used, body_};
  }

  void end_input() override {
    BeastError incomplete;  // done() tells.
    if (head_done()) this->put_eof(incomplete);
  }

  [[nodiscard]] bool head_done() const override { return this->is_header_done(); }
  [[nodiscard]] bool done() const override { return this->is_done(); }
  MessageHead& head() override { return head_; }

 private:
  void on_request_impl(http::verb /*verb*/, BeastText method, BeastText target, int version,
                       BeastError& /*error*/) override {
    head_.method = method;
    head_.target = target;
    head_.http_1_0 = version == 10;
  }
  void on_response_impl(int status, BeastText /*reason*/, int version, BeastError& error) override {
    if (status < 100) error = http::error::bad_status;
    head_.status = status;
    head_.http_1_0 = version == 10;
  }
  void on_field_impl(http::field /*field*/, BeastText name, BeastText value,
                     BeastError& /*error*/) override {
    // Trailers are dropped: they would come after the head has been judged.
    if (!head_done() && head_.headers.fields().size() <= kMaxFields) head_.headers.add(name, value);
  }
  size_t on_body_impl(BeastText body, BeastError& /*error*/) override {
    body_ = body;
    return body.size();
  }
  size_t on_chunk_body_impl(uint64_t /*remaining*/, BeastText body, BeastError& error) override {
    return on_body_impl(body, error);
  }
  void on_header_impl(BeastError& /*error*/) override {}
  void on_body_init_impl(const boost::optional<uint64_t>& /*length*/,
                         BeastError& /*error*/) override {}
  void on_chunk_header_impl(uint64_t /*size*/, BeastText /*extensions*/,
                            BeastError& /*error*/) override {}
  void on_finish_impl(BeastError& /*error*/) override {}

  MessageHead head_;
  std::string_view body_;
};

}  // namespace

std::unique_ptr<HttpParser> HttpParser::make(MessageKind kind) {
  if (kind == MessageKind::kRequest) return std::make_unique<BeastParser<true>>(false);
  return std::make_unique<BeastParser<false>>(kind == MessageKind::kResponseToHead);
}

std::string_view reason_phrase(int status) {
  const http::status known = http::int_to_status(static_cast<unsigned>(status));
  if (known == http::status::unknown) return {};
  return http::obsolete_reason(known);
}

}  // namespace sandbar::net

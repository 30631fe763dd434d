#include "agent/body.h"

#include "agent/bounds.h"

namespace sandbar::agent {

void Body::EndInflate::operator()(z_stream* stream) const {
  ::inflateEnd(stream);
  std::default_delete<z_stream>()(stream);
}

Result<Body> Body::of(Executor& executor, net::Exchange& exchange) {
  Body body(executor, exchange);
  const std::string coding = to_lower(exchange.request().headers.get("Content-Encoding"));
  if (coding.empty() || coding == "identity") return body;
  if (coding != "gzip") {
    return fail(Code::kInvalid, "Content-Encoding must be gzip or identity, not {}", quote(coding));
  }
  constexpr int kGzipWindow = MAX_WBITS + 16;
  body.gzip_.reset(std::make_unique<z_stream>().release());
  if (inflateInit2(body.gzip_.get(), kGzipWindow) != Z_OK) {
    return fail(Code::kExhausted, "no memory to read gzip");
  }
  body.inflated_.resize(kFileChunkBytes);
  return body;
}

Result<std::string_view> Body::inflate_some() {
  if (!inside_member_) ::inflateReset(gzip_.get());  // Several may follow each other.
  gzip_->next_out = reinterpret_cast<Bytef*>(inflated_.data());
  gzip_->avail_out = inflated_.size();
  const int status = ::inflate(gzip_.get(), Z_NO_FLUSH);
  if (status != Z_OK && status != Z_STREAM_END && status != Z_BUF_ERROR) {
    return fail(Code::kInvalid, "malformed gzip: {}",
                gzip_->msg != nullptr ? gzip_->msg : ::zError(status));
  }
  inside_member_ = status != Z_STREAM_END;
  more_to_inflate_ = gzip_->avail_in > 0 || (inside_member_ && gzip_->avail_out == 0);
  return std::string_view(inflated_.data(), inflated_.size() - gzip_->avail_out);
}

Task<Result<std::string_view>> Body::read() {
  for (;;) {
    co_await pacer_.breathe();
    if (!gzip_) co_return co_await exchange_.read();
    if (!more_to_inflate_) {
      CO_TRY_ASSIGN(const std::string_view piece, co_await exchange_.read());
      if (piece.empty() && inside_member_) co_return fail(Code::kInvalid, "the gzip is cut short");
      if (piece.empty()) co_return piece;
      gzip_->next_in = reinterpret_cast<const Bytef*>(piece.data());
      gzip_->avail_in = piece.size();
    }
    CO_TRY_ASSIGN(const std::string_view inflated, inflate_some());
    if (!inflated.empty()) co_return inflated;
  }
}

}  // namespace sandbar::agent

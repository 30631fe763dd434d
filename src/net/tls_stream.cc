#include "net/tls_stream.h"

#include <openssl/err.h>
#include <openssl/ssl.h>

#include <cstring>

namespace sandbar::net {
namespace {

constexpr size_t kRecordBytes = size_t{16} << 10U;
constexpr size_t kFlushBytes = size_t{64} << 10U;

}  // namespace

std::string openssl_reason() {
  const char* reason = ::ERR_reason_error_string(::ERR_peek_error());
  ::ERR_clear_error();
  return reason != nullptr ? reason : "unknown error";
}

BIO_METHOD* TlsStream::transport() {
  static BIO_METHOD* const kMethod = [] {
    BIO_METHOD* method = ::BIO_meth_new(::BIO_get_new_index() | BIO_TYPE_SOURCE_SINK, "stream");
    ::BIO_meth_set_write(method, [](BIO* bio, const char* bytes, int size) {
      static_cast<TlsStream*>(::BIO_get_data(bio))->unsent_.append(bytes, size);
      return size;
    });
    ::BIO_meth_set_read(method, [](BIO* bio, char* out, int size) {
      auto* self = static_cast<TlsStream*>(::BIO_get_data(bio));
      BIO_clear_retry_flags(bio);
      const std::string_view bytes = self->received_.bytes().substr(0, size);
      if (bytes.empty()) {
        BIO_set_retry_read(bio);
        return -1;
      }
      std::memcpy(out, bytes.data(), bytes.size());
      self->received_.consume(bytes.size());
      return static_cast<int>(bytes.size());
    });
    ::BIO_meth_set_ctrl(
        method, [](BIO*, int command, long, void*) { return command == BIO_CTRL_FLUSH ? 1L : 0L; });
    return method;
  }();
  return kMethod;
}

Result<std::unique_ptr<TlsStream>> TlsStream::make(SSL_CTX* context, Stream& inner,
                                                   StreamPtr owned) {
  std::unique_ptr<TlsStream> stream(new TlsStream(::SSL_new(context), inner, std::move(owned)));
  BIO* bio = stream->session_ != nullptr ? ::BIO_new(transport()) : nullptr;
  if (bio == nullptr) return fail(Code::kInternal, "start TLS: {}", openssl_reason());
  ::BIO_set_data(bio, stream.get());
  ::BIO_set_init(bio, 1);
  ::SSL_set_bio(stream->session_, bio, bio);
  return stream;
}

TlsStream::TlsStream(SSL* session, Stream& inner, StreamPtr owned)
    : session_(session), owned_(std::move(owned)), inner_(inner) {}

TlsStream::~TlsStream() { ::SSL_free(session_); }

Task<Result<>> TlsStream::handshake() {
  while (true) {
    ::ERR_clear_error();
    const int outcome = ::SSL_do_handshake(session_);
    if (outcome == 1) co_return co_await flush();
    if (::SSL_get_error(session_, outcome) != SSL_ERROR_WANT_READ) break;
    CO_TRY(co_await flush());
    if (input_ended_) co_return fail(Code::kUnavailable, "the connection closed");
    CO_TRY(co_await receive());
  }
  Error error{Code::kUnavailable, openssl_reason()};
  if (const long verdict = ::SSL_get_verify_result(session_);
      verdict != X509_V_OK && ::SSL_get_verify_mode(session_) != SSL_VERIFY_NONE) {
    error = fail(Code::kUnauthenticated, "the certificate is not trusted: {}",
                 ::X509_verify_cert_error_string(verdict));
  }
  (void)co_await flush();  // The alert that tells the peer why.
  co_return error;
}

Task<Result<>> TlsStream::receive() {
  CO_TRY_ASSIGN(const size_t count, co_await inner_.fill(received_));
  input_ended_ = count == 0;
  co_return {};
}

std::optional<Result<size_t>> TlsStream::try_read(std::span<char> buffer) {
  size_t total = 0;
  int status = SSL_ERROR_NONE;
  ::ERR_clear_error();
  // Each call gives one record at most.
  do {
    size_t count = 0;
    const int outcome = ::SSL_read_ex(session_, &buffer[total], buffer.size() - total, &count);
    status = ::SSL_get_error(session_, outcome);
    total += count;
  } while (status == SSL_ERROR_NONE && total < buffer.size() && !received_.empty());
  received_.release();
  // Such as answers to a flood of key updates.
  if (unsent_.size() > 4 * kFlushBytes)
    return fail(Code::kUnavailable, "read TLS: the peer floods");
  if (total > 0 || status == SSL_ERROR_ZERO_RETURN) return total;
  if (status != SSL_ERROR_WANT_READ) {
    return fail(Code::kUnavailable, "read TLS: {}", openssl_reason());
  }
  if (input_ended_) return size_t{0};
  return std::nullopt;
}

Task<Result<size_t>> TlsStream::read(std::span<char> buffer) {
  while (true) {
    if (auto count = try_read(buffer)) co_return std::move(*count);
    CO_TRY(co_await receive());
  }
}

Task<Result<size_t>> TlsStream::fill(Buffer& buffer) {
  while (true) {
    if (auto count = try_read(buffer.space())) {
      if (*count) buffer.commit(**count);
      co_return std::move(*count);
    }
    buffer.release();
    CO_TRY(co_await receive());
  }
}

Result<> TlsStream::seal(std::string_view bytes) {
  size_t count = 0;
  ::ERR_clear_error();
  if (bytes.empty() || ::SSL_write_ex(session_, bytes.data(), bytes.size(), &count) == 1) return {};
  return fail(Code::kUnavailable, "write TLS: {}", openssl_reason());
}

Task<Result<>> TlsStream::flush() {
  if (sending_) co_return from_errno(EPIPE, "write");
  if (unsent_.empty()) co_return {};
  // A read may add to `unsent_` meanwhile.
  const std::string bytes = std::exchange(unsent_, {});
  sending_ = true;
  CO_TRY(co_await inner_.write(bytes));
  sending_ = false;
  co_return {};
}

Task<Result<>> TlsStream::write(std::string_view bytes) {
  co_return co_await write_pieces(std::span(&bytes, 1));
}

Task<Result<>> TlsStream::write_pieces(std::span<const std::string_view> pieces) {
  if (write_closed_ || sending_) co_return from_errno(EPIPE, "write");
  std::string record;  // Small pieces share one.
  for (std::string_view piece : pieces) {
    while (!piece.empty()) {
      const std::string_view part = piece.substr(0, kRecordBytes - record.size());
      piece.remove_prefix(part.size());
      record += part;
      if (record.size() < kRecordBytes) break;
      CO_TRY(seal(record));
      record.clear();
      if (unsent_.size() >= kFlushBytes) CO_TRY(co_await flush());
    }
  }
  CO_TRY(seal(record));
  co_return co_await flush();
}

void TlsStream::close_write() {
  if (!std::exchange(write_closed_, true)) closer_.spawn(send_close());
}

Task<> TlsStream::send_close() {
  ::SSL_shutdown(session_);
  ::ERR_clear_error();
  (void)co_await flush();
  inner_.close_write();
}

}  // namespace sandbar::net

#pragma once

#include <openssl/bio.h>

#include <memory>
#include <optional>
#include <string>

#include "net/stream.h"

namespace sandbar::net {

// Why OpenSSL's last call on this thread failed.
std::string openssl_reason();

// The stream behind net/tls.h. OpenSSL never sees the socket: it reads from `received_` and writes
// to `unsent_`. Only handshake() and the writes send, so a read never waits on a slow peer.
class TlsStream final : public Stream {
 public:
  // `owned` is `inner`, or null if another owns that.
  static Result<std::unique_ptr<TlsStream>> make(SSL_CTX* context, Stream& inner, StreamPtr owned);
  ~TlsStream() override;

  [[nodiscard]] SSL* session() const { return session_; }
  Task<Result<>> handshake();

  Task<Result<size_t>> read(std::span<char> buffer) override;
  Task<Result<size_t>> fill(Buffer& buffer) override;
  Task<Result<>> write(std::string_view bytes) override;
  Task<Result<>> write_pieces(std::span<const std::string_view> pieces) override;
  void close_write() override;

 private:
  TlsStream(SSL* session, Stream& inner, StreamPtr owned);

  static BIO_METHOD* transport();
  // Nothing if more must be received first.
  std::optional<Result<size_t>> try_read(std::span<char> buffer);
  Task<Result<>> receive();
  Result<> seal(std::string_view bytes);
  Task<Result<>> flush();
  Task<> send_close();

  SSL* session_;
  StreamPtr owned_;
  Stream& inner_;
  Buffer received_;
  std::string unsent_;
  bool input_ended_ = false;
  bool write_closed_ = false;
  bool sending_ = false;  // Stays set if a write fails or is cancelled: part of a record is lost.
  TaskGroup closer_;
};

}  // namespace sandbar::net

#pragma once

#include <memory>
#include <string>

#include "base/executor.h"
#include "base/file.h"
#include "net/stream.h"

struct ssl_ctx_st;  // NOLINT(readability-identifier-naming): OpenSSL's.

// TLS 1.2 and 1.3 over any stream. A handshake takes as long as the peer likes, so bound it with
// with_timeout(). A peer that closes without notice reads as an ordinary end: HTTP has its own
// framing. For the loop's thread alone.
namespace sandbar::net {

// In PEM.
struct TlsIdentity {
  std::string certificate;  // The leaf first, then any intermediates.
  std::string key;
  bool operator==(const TlsIdentity&) const = default;
};

struct TlsClientOptions {
  std::string authorities;  // In PEM. If empty, the system's.
  TlsIdentity identity;     // Shown to a server that asks, unless empty.
  bool verify = true;
};

class TlsClient {
 public:
  static Result<TlsClient> make(const TlsClientOptions& options);

  // `name` is the DNS name or IP address that the server's certificate must hold. One that is not
  // trusted is kUnauthenticated. The result owns `inner`, and may outlive this.
  [[nodiscard]] Task<Result<StreamPtr>> connect(StreamPtr inner, std::string name) const;

 private:
  std::shared_ptr<ssl_ctx_st> context_;
};

class TlsServer {
 public:
  TlsServer() = default;
  TlsServer(const TlsServer&) = delete;
  TlsServer& operator=(const TlsServer&) = delete;

  // For connections accepted from now on. After a failure the previous one stays. With
  // `client_authorities`, clients must show a certificate that one of them signed.
  Result<> set_identity(const TlsIdentity& identity, const std::string& client_authorities = {});
  // Reads the files now, and again at each `interval`, as a mounted Secret needs. A later pair that
  // is unusable is logged, and the previous one stays.
  Result<> follow_files(Executor& executor, const Path& certificate, const Path& key,
                        Duration interval = 10s);
  // Until it has an identity, every handshake fails.
  [[nodiscard]] bool ready() const { return context_ != nullptr; }

  // `inner` must outlive the result.
  [[nodiscard]] Task<Result<StreamPtr>> accept(Stream& inner) const;
  // For HttpServer::start(). This must outlive that server.
  [[nodiscard]] StreamWrapper wrapper() const;

 private:
  Task<> follow(Executor& executor, Path certificate, Path key, Duration interval,
                TlsIdentity current);

  std::shared_ptr<ssl_ctx_st> context_;
  TaskGroup follower_;
};

}  // namespace sandbar::net

#include "net/tls.h"

#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>

#include <vector>

#include "base/async.h"
#include "base/log.h"
#include "base/text.h"
#include "net/tls_stream.h"

namespace sandbar::net {
namespace {

constexpr size_t kMostPemBytes = size_t{4} << 20U;

using TlsContext = std::shared_ptr<SSL_CTX>;
using Certificate = std::unique_ptr<X509, decltype(&::X509_free)>;

Result<std::shared_ptr<BIO>> pem_reader(const std::string& pem) {
  if (pem.size() > kMostPemBytes) return fail(Code::kTooLarge, "it is larger than 4 MiB");
  return std::shared_ptr<BIO>(::BIO_new_mem_buf(pem.data(), static_cast<int>(pem.size())),
                              ::BIO_free);
}

// Without it OpenSSL would ask at the terminal.
int no_passphrase(char* /*out*/, int /*size*/, int /*writing*/, void* /*data*/) { return -1; }

Result<std::vector<Certificate>> read_certificates(const std::string& pem) {
  TRY_ASSIGN(const auto reader, pem_reader(pem));
  std::vector<Certificate> all;
  ::ERR_clear_error();
  while (X509* next = ::PEM_read_bio_X509(reader.get(), nullptr, no_passphrase, nullptr)) {
    all.emplace_back(next, ::X509_free);
  }
  const bool ended = ERR_GET_REASON(::ERR_peek_last_error()) == PEM_R_NO_START_LINE;
  const std::string reason = openssl_reason();
  if (!ended) return fail(Code::kInvalid, "malformed PEM: {}", reason);
  if (all.empty()) return fail(Code::kInvalid, "there is no certificate in PEM");
  return all;
}

Result<> trust(SSL_CTX* context, const std::string& authorities) {
  const auto all = read_certificates(authorities);
  if (!all) return all.error().within("read the certificate authorities");
  X509_STORE* store = ::SSL_CTX_get_cert_store(context);
  for (const Certificate& authority : *all) ::X509_STORE_add_cert(store, authority.get());
  // What is named is trusted, though it be no root.
  ::X509_STORE_set_flags(store, X509_V_FLAG_PARTIAL_CHAIN);
  return {};
}

Result<> show(SSL_CTX* context, const TlsIdentity& identity) {
  const auto chain = read_certificates(identity.certificate);
  if (!chain) return chain.error().within("read the certificate");
  const auto reader = pem_reader(identity.key);
  if (!reader) return reader.error().within("read the private key");
  const std::shared_ptr<EVP_PKEY> key(
      ::PEM_read_bio_PrivateKey(reader->get(), nullptr, no_passphrase, nullptr), ::EVP_PKEY_free);
  if (!key || ::X509_check_private_key(chain->front().get(), key.get()) != 1) {
    ::ERR_clear_error();
    return Error{Code::kInvalid, key ? "the private key is not the certificate's"
                                     : "read the private key: there is no unencrypted key in PEM"};
  }
  bool usable = ::SSL_CTX_use_certificate(context, chain->front().get()) == 1 &&
                ::SSL_CTX_use_PrivateKey(context, key.get()) == 1;
  for (const Certificate& issuer : std::span(*chain).subspan(1)) {
    usable = usable && SSL_CTX_add1_chain_cert(context, issuer.get()) == 1;
  }
  if (!usable) return fail(Code::kInvalid, "use the certificate: {}", openssl_reason());
  return {};
}

Result<TlsContext> new_context(const SSL_METHOD* method) {
  TlsContext context(::SSL_CTX_new(method), ::SSL_CTX_free);
  if (!context) return fail(Code::kInternal, "set up TLS: {}", openssl_reason());
  SSL_CTX_set_min_proto_version(context.get(), TLS1_2_VERSION);
  // An idle connection holds no buffers, and a closed one leaves no session behind.
  SSL_CTX_set_mode(context.get(), SSL_MODE_RELEASE_BUFFERS);
  SSL_CTX_set_session_cache_mode(context.get(), SSL_SESS_CACHE_OFF);
  ::SSL_CTX_set_options(context.get(), SSL_OP_NO_RENEGOTIATION | SSL_OP_NO_COMPRESSION);
  return context;
}

Result<> expect_name(SSL* session, const std::string& name) {
  if (name.empty() || name.find('\0') != std::string::npos) {
    return fail(Code::kInvalid, "that is not a server's name");
  }
  // An address is not sent as a server's name (RFC 6066).
  if (::X509_VERIFY_PARAM_set1_ip_asc(::SSL_get0_param(session), name.c_str()) == 1) return {};
  ::SSL_set_hostflags(session,
                      X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS | X509_CHECK_FLAG_NEVER_CHECK_SUBJECT);
  if (::SSL_set1_host(session, name.c_str()) == 1 &&
      SSL_set_tlsext_host_name(session, name.c_str()) == 1) {
    return {};
  }
  return Error{Code::kInvalid, openssl_reason()};
}

Task<Result<StreamPtr>> connect_with(TlsContext context, StreamPtr inner, std::string name) {
  Stream& transport = *inner;
  CO_TRY_ASSIGN(auto stream, TlsStream::make(context.get(), transport, std::move(inner)));
  ::SSL_set_connect_state(stream->session());
  Result<> done = expect_name(stream->session(), name);
  if (done) done = co_await stream->handshake();
  if (!done) co_return done.error().within("TLS handshake with " + quote(name));
  co_return StreamPtr(std::move(stream));
}

Result<TlsIdentity> read_identity(const Path& certificate, const Path& key) {
  TlsIdentity identity;
  TRY_ASSIGN(identity.certificate, read_file(certificate, kMostPemBytes));
  TRY_ASSIGN(identity.key, read_file(key, kMostPemBytes));
  return identity;
}

}  // namespace

Result<TlsClient> TlsClient::make(const TlsClientOptions& options) {
  TlsClient client;
  TRY_ASSIGN(client.context_, new_context(::TLS_client_method()));
  SSL_CTX* context = client.context_.get();
  ::SSL_CTX_set_verify(context, options.verify ? SSL_VERIFY_PEER : SSL_VERIFY_NONE, nullptr);
  if (!options.authorities.empty()) {
    TRY(trust(context, options.authorities));
  } else if (options.verify && ::SSL_CTX_set_default_verify_paths(context) != 1) {
    return fail(Code::kInternal, "read the system's certificate authorities: {}", openssl_reason());
  }
  if (options.identity != TlsIdentity()) TRY(show(context, options.identity));
  return client;
}

Task<Result<StreamPtr>> TlsClient::connect(StreamPtr inner, std::string name) const {
  return connect_with(context_, std::move(inner), std::move(name));
}

Result<> TlsServer::set_identity(const TlsIdentity& identity,
                                 const std::string& client_authorities) {
  TRY_ASSIGN(TlsContext context, new_context(::TLS_server_method()));
  TRY(show(context.get(), identity));
  ::SSL_CTX_set_cipher_list(context.get(), "ECDHE+AESGCM:ECDHE+CHACHA20");
  if (!client_authorities.empty()) {
    TRY(trust(context.get(), client_authorities));
    ::SSL_CTX_set_verify(context.get(), SSL_VERIFY_PEER | SSL_VERIFY_FAIL_IF_NO_PEER_CERT, nullptr);
    // OpenSSL resumes no verified session without one.
    constexpr unsigned char kSessionContext = 1;
    ::SSL_CTX_set_session_id_context(context.get(), &kSessionContext, 1);
  }
  context_ = std::move(context);
  return {};
}

Result<> TlsServer::follow_files(Executor& executor, const Path& certificate, const Path& key,
                                 Duration interval) {
  TRY_ASSIGN(TlsIdentity identity, read_identity(certificate, key));
  if (const Result<> set = set_identity(identity); !set) {
    return set.error().within(fmt::format("{} and {}", certificate.string(), key.string()));
  }
  follower_.cancel();
  follower_.spawn(follow(executor, certificate, key, interval, std::move(identity)));
  return {};
}

Task<> TlsServer::follow(Executor& executor, Path certificate, Path key, Duration interval,
                         TlsIdentity current) {
  const auto read = [certificate, key] { return read_identity(certificate, key); };
  std::string complaint;
  while (true) {
    co_await sleep_for(executor, interval);
    const Result<TlsIdentity> found = co_await offload(executor, read);
    if (found && *found == current) continue;
    const Result<> set = found ? set_identity(*found) : Result<>(found.error());
    if (set) {
      current = *found;
      complaint.clear();
      log::info("now serving the new certificate in {}", certificate.string());
    } else if (std::exchange(complaint, set.error().message) != set.error().message) {
      log::warn("still serving the previous certificate: {}: {}", certificate.string(), complaint);
    }
  }
}

Task<Result<StreamPtr>> TlsServer::accept(Stream& inner) const {
  if (!ready()) co_return fail(Code::kUnavailable, "TLS handshake: there is no certificate yet");
  CO_TRY_ASSIGN(auto stream, TlsStream::make(context_.get(), inner, nullptr));
  ::SSL_set_accept_state(stream->session());
  const Result<> done = co_await stream->handshake();
  if (!done) co_return done.error().within("TLS handshake");
  co_return StreamPtr(std::move(stream));
}

StreamWrapper TlsServer::wrapper() const {
  return [this](Stream& inner) { return accept(inner); };
}

}  // namespace sandbar::net

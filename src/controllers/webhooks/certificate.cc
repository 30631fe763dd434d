#include "controllers/webhooks/certificate.h"

#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/x509v3.h>

#include <memory>
#include <vector>

#include "base/text.h"

namespace sandbar::webhooks {
namespace {

using Bio = std::unique_ptr<BIO, decltype(&BIO_free)>;
using PrivateKey = std::unique_ptr<EVP_PKEY, decltype(&EVP_PKEY_free)>;
using Certificate = std::unique_ptr<X509, decltype(&X509_free)>;

Bio reader_of(const std::string& text) {
  return {BIO_new_mem_buf(text.data(), static_cast<int>(text.size())), BIO_free};
}

std::string take_text(const Bio& bio) {
  std::string text(BIO_ctrl_pending(bio.get()), '\0');
  BIO_read(bio.get(), text.data(), static_cast<int>(text.size()));
  return text;
}

bool add_extension(const Certificate& certificate, int id, const std::string& value) {
  X509_EXTENSION* extension = X509V3_EXT_conf_nid(nullptr, nullptr, id, value.c_str());
  const bool added = extension != nullptr && X509_add_ext(certificate.get(), extension, -1) == 1;
  X509_EXTENSION_free(extension);
  return added;
}

bool set_time(ASN1_TIME* field, Time time) {
  const auto seconds = std::chrono::floor<std::chrono::seconds>(time).time_since_epoch();
  return ASN1_TIME_set(field, seconds.count()) != nullptr;
}

}  // namespace

Result<net::TlsIdentity> make_certificate(const std::string& host, Time now, Duration lifetime) {
  const PrivateKey key(EVP_PKEY_Q_keygen(nullptr, nullptr, "EC", "P-256"), EVP_PKEY_free);
  const Certificate certificate(X509_new(), X509_free);
  const Bio out(BIO_new(BIO_s_mem()), BIO_free);
  X509* const made = certificate.get();
  // Verifiers find an authority by its name, so that of each in a bundle must differ.
  const int64_t serial = now.time_since_epoch().count();
  const std::string name = fmt::format("sandbar-{}", serial);
  const std::vector<unsigned char> name_bytes(name.begin(), name.end());
  const bool complete =
      key && certificate && out && X509_set_version(made, X509_VERSION_3) == 1 &&
      ASN1_INTEGER_set_int64(X509_get_serialNumber(made), serial) == 1 &&
      set_time(X509_getm_notBefore(made), now - 1h) &&
      set_time(X509_getm_notAfter(made), now + lifetime) &&
      X509_NAME_add_entry_by_NID(X509_get_subject_name(made), NID_commonName, MBSTRING_ASC,
                                 name_bytes.data(), static_cast<int>(name.size()), -1, 0) == 1 &&
      X509_set_issuer_name(made, X509_get_subject_name(made)) == 1 &&
      X509_set_pubkey(made, key.get()) == 1 &&
      add_extension(certificate, NID_subject_alt_name, "DNS:" + host) &&
      add_extension(certificate, NID_basic_constraints, "critical,CA:TRUE,pathlen:0") &&
      add_extension(certificate, NID_ext_key_usage, "serverAuth") &&
      X509_sign(made, key.get(), EVP_sha256()) > 0 && PEM_write_bio_X509(out.get(), made) == 1;
  net::TlsIdentity identity;
  if (complete) identity.certificate = take_text(out);
  if (!complete ||
      PEM_write_bio_PrivateKey(out.get(), key.get(), nullptr, nullptr, 0, nullptr, nullptr) != 1) {
    ERR_clear_error();
    return fail(Code::kInternal, "OpenSSL cannot make a certificate for {}", quote(host));
  }
  identity.key = take_text(out);
  return identity;
}

Result<Time> expiry_of(const net::TlsIdentity& identity, const std::string& host) {
  // Without it, OpenSSL would ask the terminal for an encrypted key's password.
  const auto no_password = [](char*, int, int, void*) { return 0; };
  const Certificate certificate(
      PEM_read_bio_X509(reader_of(identity.certificate).get(), nullptr, no_password, nullptr),
      X509_free);
  const PrivateKey key(
      PEM_read_bio_PrivateKey(reader_of(identity.key).get(), nullptr, no_password, nullptr),
      EVP_PKEY_free);
  std::tm end{};
  const bool usable =
      certificate && key && X509_check_private_key(certificate.get(), key.get()) == 1 &&
      X509_check_host(certificate.get(), host.data(), host.size(), 0, nullptr) == 1 &&
      ASN1_TIME_to_tm(X509_get0_notAfter(certificate.get()), &end) == 1;
  ERR_clear_error();
  if (!usable) return fail(Code::kInvalid, "it is no certificate and key for {}", host);
  return Time(std::chrono::seconds(::timegm(&end)));
}

}  // namespace sandbar::webhooks

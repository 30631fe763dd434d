#pragma once

#include <openssl/pem.h>
#include <openssl/x509v3.h>

#include <memory>
#include <string>

#include "net/tls.h"

namespace sandbar::net {

// A fresh key and its certificate.
class TestCertificate {
 public:
  // `names` is as in "DNS:a,IP:127.0.0.1". With none it is an authority, and with no issuer a root.
  explicit TestCertificate(const std::string& names = {}, const TestCertificate* issuer = nullptr,
                           long days_left = 1) {
    static int serial = 0;
    X509* made = certificate_.get();
    ::X509_set_version(made, 2);
    ::ASN1_INTEGER_set(::X509_get_serialNumber(made), ++serial);
    ::X509_gmtime_adj(::X509_getm_notBefore(made), -30L * 86400);
    ::X509_gmtime_adj(::X509_getm_notAfter(made), days_left * 86400);
    ::X509_set_pubkey(made, key_.get());
    const std::string subject = "test " + std::to_string(serial);
    ::X509_NAME_add_entry_by_txt(::X509_get_subject_name(made), "CN", MBSTRING_ASC,
                                 reinterpret_cast<const unsigned char*>(subject.c_str()), -1, -1,
                                 0);
    const TestCertificate& signer = issuer != nullptr ? *issuer : *this;
    ::X509_set_issuer_name(made, ::X509_get_subject_name(signer.certificate_.get()));
    X509_EXTENSION* extension =
        names.empty()
            ? ::X509V3_EXT_conf_nid(nullptr, nullptr, NID_basic_constraints, "CA:TRUE")
            : ::X509V3_EXT_conf_nid(nullptr, nullptr, NID_subject_alt_name, names.c_str());
    ::X509_add_ext(made, extension, -1);
    ::X509_EXTENSION_free(extension);
    ::X509_sign(made, signer.key_.get(), ::EVP_sha256());
  }

  [[nodiscard]] std::string pem() const {
    return written([this](BIO* out) { ::PEM_write_bio_X509(out, certificate_.get()); });
  }
  [[nodiscard]] TlsIdentity identity() const {
    return {pem(), written([this](BIO* out) {
              ::PEM_write_bio_PrivateKey(out, key_.get(), nullptr, nullptr, 0, nullptr, nullptr);
            })};
  }

 private:
  static std::string written(const std::function<void(BIO*)>& write) {
    const std::shared_ptr<BIO> out(::BIO_new(::BIO_s_mem()), ::BIO_free);
    write(out.get());
    char* text = nullptr;
    const long size = BIO_get_mem_data(out.get(), &text);
    return {text, static_cast<size_t>(size)};
  }

  std::shared_ptr<EVP_PKEY> key_{EVP_EC_gen("P-256"), ::EVP_PKEY_free};
  std::shared_ptr<X509> certificate_{::X509_new(), ::X509_free};
};

}  // namespace sandbar::net

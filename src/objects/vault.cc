#include "objects/vault.h"

#include <openssl/evp.h>
#include <openssl/hmac.h>

#include <memory>
#include <stdexcept>

#include "base/encoding.h"
#include "objects/kruise.h"
#include "objects/kruise_changes.h"

namespace sandbar {
namespace {

constexpr size_t kNonceBytes = 12;
constexpr size_t kTagBytes = 16;

const unsigned char* bytes_in(std::string_view text) {
  return reinterpret_cast<const unsigned char*>(text.data());
}
unsigned char* bytes_out(std::string& text) {
  return reinterpret_cast<unsigned char*>(text.data());
}

// Encrypts or decrypts `text` in place. Encrypting writes `tag`; decrypting checks it.
bool run_gcm(bool encrypt, std::string_view key, std::string_view nonce, std::string& text,
             std::string& tag) {
  const std::unique_ptr<EVP_CIPHER_CTX, decltype(&EVP_CIPHER_CTX_free)> owner(EVP_CIPHER_CTX_new(),
                                                                              EVP_CIPHER_CTX_free);
  EVP_CIPHER_CTX* cipher = owner.get();
  int length = 0;
  return cipher != nullptr &&
         EVP_CipherInit_ex(cipher, EVP_aes_256_gcm(), nullptr, bytes_in(key), bytes_in(nonce),
                           encrypt ? 1 : 0) == 1 &&
         EVP_CipherUpdate(cipher, bytes_out(text), &length, bytes_in(text),
                          static_cast<int>(text.size())) == 1 &&
         (encrypt ||
          EVP_CIPHER_CTX_ctrl(cipher, EVP_CTRL_GCM_SET_TAG, kTagBytes, tag.data()) == 1) &&
         EVP_CipherFinal_ex(cipher, bytes_out(text), &length) == 1 &&
         (!encrypt ||
          EVP_CIPHER_CTX_ctrl(cipher, EVP_CTRL_GCM_GET_TAG, kTagBytes, tag.data()) == 1);
}

// The lock is new with each claim, so a token does not outlive its owner.
std::string tenancy_of(const Object& sandbox) {
  return fmt::format("{}/{}", sandbox.uid(), sandbox.annotation(kruise::kLockAnnotation));
}

}  // namespace

std::string Vault::mac(std::string_view purpose, std::string_view subject) const {
  const std::string message = fmt::format("{}:{}", purpose, subject);
  std::string digest(32, '\0');
  if (HMAC(EVP_sha256(), key_.data(), static_cast<int>(key_.size()), bytes_in(message),
           message.size(), bytes_out(digest), nullptr) == nullptr) {
    throw std::runtime_error("OpenSSL cannot compute HMAC-SHA256");
  }
  return digest;
}

std::string Vault::derive(std::string_view purpose, std::string_view subject) const {
  return to_hex(mac(purpose, subject));
}

std::string Vault::init_secret(const Object& sandbox) const {
  return derive("init",
                fmt::format("{}{}", sandbox.uid(), sandbox.annotation(kruise::kLifeAnnotation)));
}

std::string Vault::access_token(const Object& sandbox) const {
  for (const std::string_view name : {kruise::kTokenAnnotation, kruise::kOldTokenAnnotation}) {
    if (const std::string_view token = sandbox.annotation(name); !token.empty()) {
      return std::string(token);
    }
  }
  if (sandbox.annotation(kruise::kOpenAgentAnnotation) == "true") return {};
  if (kruise::claimed_upstream(sandbox)) return {};
  return derive("access", tenancy_of(sandbox));
}

std::string Vault::traffic_token(const Object& sandbox) const {
  if (sandbox.annotation(kruise::kPrivatePortsAnnotation) != "true") return {};
  return derive("traffic", tenancy_of(sandbox));
}

Result<std::string> Vault::seal(Executor& executor, std::string_view text,
                                std::string_view context) const {
  const std::string nonce = executor.random_bytes(kNonceBytes);
  std::string body(text);
  std::string tag(kTagBytes, '\0');
  if (!run_gcm(true, mac("seal", context), nonce, body, tag)) {
    return fail(Code::kInternal, "OpenSSL cannot encrypt with AES-256-GCM");
  }
  return to_base64(nonce + tag + body);
}

Result<std::string> Vault::unseal(std::string_view sealed, std::string_view context) const {
  TRY_ASSIGN(const std::string bytes, from_base64(sealed));
  if (bytes.size() >= kNonceBytes + kTagBytes) {
    std::string tag = bytes.substr(kNonceBytes, kTagBytes);
    std::string body = bytes.substr(kNonceBytes + kTagBytes);
    if (run_gcm(false, mac("seal", context), bytes.substr(0, kNonceBytes), body, tag)) return body;
  }
  return fail(Code::kInvalid, "the sealed value was altered, or sealed with another key");
}

}  // namespace sandbar

#include "net/envd_signature.h"

#include <algorithm>

#include "base/digest.h"
#include "base/encoding.h"
#include "base/envd.h"

namespace sandbar::net {
namespace {

constexpr std::string_view kSignaturePrefix = "v1_";
constexpr size_t kDigestCharacters = 43;  // 32 bytes in base64, unpadded.

}  // namespace

std::string envd_signature(std::string_view path, std::string_view operation,
                           std::string_view username, std::string_view token,
                           std::optional<std::string_view> expiration) {
  std::string text = fmt::format("{}:{}:{}:{}", path, operation, username, token);
  if (expiration) text.append(":").append(*expiration);
  return std::string(kSignaturePrefix) + to_base64(sha256(text)).substr(0, kDigestCharacters);
}

Error invalid_signature() { return fail(Code::kUnauthenticated, "invalid signature"); }

Result<SignedUrl> SignedUrl::of(const RequestHead& request, Time now) {
  std::optional<std::string> signature = request.parameter("signature");
  if (!signature) return fail(Code::kUnauthenticated, "missing signature query parameter");
  SignedUrl url;
  url.expiration_ = request.parameter("signature_expiration");
  if (url.expiration_) {
    const auto last_second = parse_number<int64_t>(*url.expiration_);
    if (!last_second) {
      return fail(Code::kUnauthenticated, "signature_expiration is not a time in Unix seconds");
    }
    if (*last_second < std::chrono::floor<std::chrono::seconds>(now.time_since_epoch()).count()) {
      return fail(Code::kUnauthenticated, "signature is already expired");
    }
  }
  const bool reads = request.method == "GET" || request.method == "HEAD";
  if ((!reads && request.method != "POST") || !signature->starts_with(kSignaturePrefix) ||
      signature->size() != kSignaturePrefix.size() + kDigestCharacters) {
    return invalid_signature();
  }
  url.signature_ = std::move(*signature);
  // Base64 has no spaces: these are plus signs that a client left unescaped.
  std::ranges::replace(url.signature_, ' ', '+');
  url.operation_ = reads ? "read" : "write";
  url.path_ = request.parameter("path").value_or("");
  url.username_ = request.parameter("username").value_or("");
  return url;
}

bool SignedUrl::signed_with(std::string_view token) const {
  return !token.empty() && secrets_equal(signature_, envd_signature(path_, operation_, username_,
                                                                    token, expiration_));
}

size_t SignedUrl::size() const {
  return path_.size() + username_.size() + (expiration_ ? expiration_->size() : 0);
}

Result<> check_envd_signature(const RequestHead& request, std::string_view token, Time now) {
  TRY_ASSIGN(const SignedUrl url, SignedUrl::of(request, now));
  if (!url.signed_with(token)) return invalid_signature();
  return {};
}

bool is_open_on_envd(const RequestHead& request) {
  if (request.method == "OPTIONS") return true;
  return request.path() == "/health" && (request.method == "GET" || request.method == "HEAD");
}

Result<> check_envd_access(const RequestHead& request, std::string_view token, Time now) {
  if (token.empty() || is_open_on_envd(request)) return {};
  const std::string_view shown = request.headers.get(envd::kTokenHeader);
  if (shown.empty() && request.path() == "/files") return check_envd_signature(request, token, now);
  if (secrets_equal(shown, token)) return {};
  return fail(Code::kUnauthenticated, "unauthorized access: the {} header is {}",
              envd::kTokenHeader, shown.empty() ? "missing" : "wrong");
}

}  // namespace sandbar::net

#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "base/error.h"
#include "base/times.h"
#include "net/http.h"

// Signed /files URLs, which the gateway and the agent both check.
namespace sandbar::net {

// `operation` is "read" or "write". `expiration` is in Unix seconds, as the URL spells it.
std::string envd_signature(std::string_view path, std::string_view operation,
                           std::string_view username, std::string_view token,
                           std::optional<std::string_view> expiration);

// What a request to /files says it may do. Every failure is kUnauthenticated.
class SignedUrl {
 public:
  // Fails if there is no signature, if it cannot be one, or if it has expired.
  static Result<SignedUrl> of(const RequestHead& request, Time now);

  // In constant time. An empty token has signed nothing.
  [[nodiscard]] bool signed_with(std::string_view token) const;
  // The bytes that each signed_with() hashes, the token's aside.
  [[nodiscard]] size_t size() const;

 private:
  std::string signature_;
  std::string path_;
  std::string_view operation_;
  std::string username_;
  std::optional<std::string> expiration_;
};

// The error for a signature that no token made.
Error invalid_signature();

// That the query of a /files request is signed with `token` and has not expired.
Result<> check_envd_signature(const RequestHead& request, std::string_view token, Time now);

// Whether a request may use the agent whose token is `token`: it is a health check or a preflight,
// no token was issued, it carries the token, or it carries none and is a signed /files request.
Result<> check_envd_access(const RequestHead& request, std::string_view token, Time now);
// Whether that lets it in with no token at all.
bool is_open_on_envd(const RequestHead& request);

}  // namespace sandbar::net

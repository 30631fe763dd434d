#include "store/blobs/s3_signature.h"

#include <openssl/hmac.h>

#include <stdexcept>

#include "base/digest.h"
#include "base/encoding.h"

namespace sandbar::s3 {
namespace {

std::string hmac_sha256(std::string_view key, std::string_view message) {
  std::string mac(32, '\0');
  if (HMAC(EVP_sha256(), key.data(), static_cast<int>(key.size()),
           reinterpret_cast<const unsigned char*>(message.data()), message.size(),
           reinterpret_cast<unsigned char*>(mac.data()), nullptr) == nullptr) {
    throw std::runtime_error("OpenSSL cannot compute HMAC-SHA256");
  }
  return mac;
}

}  // namespace

void sign(net::RequestHead& request, std::string_view body_digest, const Credentials& credentials,
          std::string_view region, Time now) {
  std::string moment = format_time(now);
  std::erase_if(moment, [](char c) { return c == '-' || c == ':'; });
  request.headers.set("X-Amz-Date", moment);
  request.headers.set("X-Amz-Content-Sha256", body_digest);
  if (!credentials.session_token.empty()) {
    request.headers.set("X-Amz-Security-Token", credentials.session_token);
  }

  StringMap fields;
  for (const auto& [name, value] : request.headers.fields()) fields[to_lower(name)] = trim(value);
  std::string lines;
  std::string names;
  for (const auto& [name, value] : fields) {
    lines += fmt::format("{}:{}\n", name, value);
    names += (names.empty() ? "" : ";") + name;
  }
  const auto [path, query] = cut(request.target, '?');
  const std::string canonical =
      fmt::format("{}\n{}\n{}\n{}\n{}\n{}", request.method, path, query, lines, names, body_digest);

  const std::string scope = fmt::format("{}/{}/s3/aws4_request", moment.substr(0, 8), region);
  std::string key = "AWS4" + credentials.secret;
  for (const std::string_view step : split(scope, '/')) key = hmac_sha256(key, step);
  const std::string signature = to_hex(hmac_sha256(
      key, fmt::format("AWS4-HMAC-SHA256\n{}\n{}\n{}", moment, scope, to_hex(sha256(canonical)))));
  request.headers.set("Authorization",
                      fmt::format("AWS4-HMAC-SHA256 Credential={}/{},SignedHeaders={},Signature={}",
                                  credentials.key_id, scope, names, signature));
}

}  // namespace sandbar::s3

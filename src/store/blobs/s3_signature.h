#pragma once

#include <string>
#include <string_view>

#include "base/times.h"
#include "net/http.h"

namespace sandbar::s3 {

struct Credentials {
  std::string key_id;
  std::string secret;
  std::string session_token;  // Only temporary ones have it.
};

// Adds the headers of AWS Signature Version 4, which covers all that `request` has by then. Its
// target must be encoded as it is sent, with its parameters sorted and each followed by '='.
// `body_digest` is the body's SHA-256, in hex.
void sign(net::RequestHead& request, std::string_view body_digest, const Credentials& credentials,
          std::string_view region, Time now);

}  // namespace sandbar::s3

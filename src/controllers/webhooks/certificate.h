#pragma once

#include <string>
#include <string_view>

#include "base/times.h"
#include "net/tls.h"

namespace sandbar::webhooks {

// Self-signed, so that it is its own authority. It is valid from an hour before `now`, for clocks
// that are behind.
Result<net::TlsIdentity> make_certificate(const std::string& host, Time now, Duration lifetime);

// When it expires. Fails unless it is for `host` and has its key.
Result<Time> expiry_of(const net::TlsIdentity& identity, const std::string& host);

}  // namespace sandbar::webhooks

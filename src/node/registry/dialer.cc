#include "node/registry/dialer.h"

#include <ifaddrs.h>
#include <netdb.h>
#include <netinet/in.h>

#include <algorithm>
#include <array>

#include "base/encoding.h"
#include "net/http_client.h"
#include "net/resolve.h"
#include "plan/public_address.h"

namespace sandbar::node::registry {
namespace {

// A machine's own address may be a public one. In doubt, it is.
bool is_own_address(const std::string& ip) {
  ifaddrs* first = nullptr;
  if (::getifaddrs(&first) != 0) return true;
  const std::unique_ptr<ifaddrs, void (*)(ifaddrs*)> owner(first, ::freeifaddrs);
  for (const ifaddrs* entry = first; entry != nullptr; entry = entry->ifa_next) {
    if (entry->ifa_addr == nullptr) continue;
    const socklen_t size =
        entry->ifa_addr->sa_family == AF_INET ? sizeof(sockaddr_in) : sizeof(sockaddr_in6);
    std::array<char, NI_MAXHOST> text{};
    if (::getnameinfo(entry->ifa_addr, size, text.data(), text.size(), nullptr, 0,
                      NI_NUMERICHOST) == 0 &&
        ip == text.data()) {
      return true;
    }
  }
  return false;
}

bool is_out_there(const std::string& ip) { return plan::is_public_ip(ip) && !is_own_address(ip); }

}  // namespace

bool is_loopback_host(std::string_view host) {
  return host == "localhost" || host == "::1" ||
         (host.starts_with("127.") && host.find_first_not_of("0123456789.") == std::string::npos);
}

bool bypasses_proxy(std::string_view list, const net::Address& address) {
  return std::ranges::any_of(split(list, ','), [&](std::string_view given) {
    std::string entry = to_lower(trim(given));
    if (entry == "*" || entry == address.to_string()) return true;
    entry.erase(0, entry.find_first_not_of("*."));
    return !entry.empty() && (address.host == entry || address.host.ends_with("." + entry));
  });
}

bool Dialer::allows_plain_http(const Url& url) const {
  const auto address = url.address();
  return options_.insecure.contains(url.authority) || (address && is_loopback_host(address->host));
}

Task<Result<net::StreamPtr>> Dialer::connect(Url url, Reach& reach) {
  CO_TRY_ASSIGN(const net::Address address, url.address());
  const bool proxied =
      url.secure && !is_loopback_host(address.host) && !bypasses_proxy(options_.no_proxy, address);
  CO_TRY_ASSIGN(net::StreamPtr stream, co_await open(address, proxied, reach));
  if (!url.secure) co_return stream;
  if (!tls_) {
    CO_TRY_ASSIGN(tls_, net::TlsClient::make({.authorities = options_.authorities}));
  }
  co_return co_await tls_->connect(std::move(stream), address.host);
}

Task<Result<net::StreamPtr>> Dialer::open(net::Address address, bool proxied, Reach& reach) {
  const auto ips = co_await net::resolve(loop_, address.host);
  const bool is_public = ips && !ips->empty() && std::ranges::all_of(*ips, is_out_there);
  reach.stayed_public = reach.stayed_public && is_public;
  if (reach.public_only && !is_public) {
    // One answer for both, so that it does not tell which private names exist.
    co_return fail(Code::kForbidden,
                   "{} has no public address, which only the admin's pulls may lack, unless the "
                   "registry is listed in --team-registry",
                   quote(address.host));
  }
  if (proxied && options_.proxy) {
    if (reach.public_only) address.host = ips->front();
    co_return co_await tunnel(*options_.proxy, address);
  }
  if (!ips) co_return ips.error();
  co_return co_await net::connect_to_any(loop_, *ips, address.port);
}

Task<Result<net::StreamPtr>> Dialer::tunnel(net::Address proxy, net::Address address) {
  auto stream = co_await net::connect(loop_, proxy);
  if (!stream) co_return stream.error().within("HTTPS_PROXY");
  net::RequestHead request{.method = "CONNECT", .target = address.to_string()};
  request.headers.set("Host", request.target);
  if (!options_.proxy_login.empty()) {
    request.headers.set("Proxy-Authorization", "Basic " + to_base64(options_.proxy_login));
  }
  CO_TRY_ASSIGN(const net::Response answer,
                co_await net::round_trip(**stream, request, "", size_t{1} << 20U));
  if (answer.status / 100 == 2) co_return stream;
  co_return fail(Code::kRefused, "HTTPS_PROXY answered {} for {}", answer.status, request.target);
}

}  // namespace sandbar::node::registry

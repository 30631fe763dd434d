#include "gateway/router_request.h"

#include <arpa/inet.h>

#include <algorithm>
#include <array>

#include "objects/names.h"

namespace sandbar::gateway {
namespace {

constexpr std::string_view kIdHeader = "X-Sandbox-ID";
constexpr std::string_view kNamespaceHeader = "X-Sandbox-Namespace";
constexpr std::string_view kPortHeader = "X-Sandbox-Port";
constexpr std::string_view kAddressHeader = "X-Sandbox-Pod-IP";
constexpr std::string_view kUidHeader = "X-Sandbox-UID";
constexpr std::string_view kTimeoutHeader = "X-Sandbox-Timeout";
constexpr std::array kRouterHeaders{kIdHeader,      kNamespaceHeader, kPortHeader,
                                    kAddressHeader, kUidHeader,       kTimeoutHeader};
constexpr double kMostTimeoutSeconds = 24 * 3600;

bool could_be_a_pods(const std::string& text) {
  in6_addr six{};
  std::array<uint8_t, 4> four{};
  if (::inet_pton(AF_INET6, text.c_str(), &six) == 1) {
    if (!IN6_IS_ADDR_V4MAPPED(&six)) {
      return !IN6_IS_ADDR_UNSPECIFIED(&six) && !IN6_IS_ADDR_LOOPBACK(&six) &&
             !IN6_IS_ADDR_LINKLOCAL(&six) && !IN6_IS_ADDR_MULTICAST(&six);
    }
    std::copy_n(&six.s6_addr[12], four.size(), four.begin());
  } else if (::inet_pton(AF_INET, text.c_str(), four.data()) != 1) {
    return false;
  }
  const bool link_local = four[0] == 169 && four[1] == 254;
  const bool multicast = four[0] >= 224 && four[0] < 240;
  return four[0] != 0 && four[0] != 127 && !link_local && !multicast;
}

}  // namespace

bool RouterRequest::is_in(const net::Headers& headers) {
  return std::ranges::any_of(kRouterHeaders, [&](auto name) { return headers.has(name); });
}

Result<RouterRequest> RouterRequest::parse(const net::Headers& headers) {
  const auto refuse = [&](std::string_view name, std::string_view wanted) {
    return fail(Code::kInvalid, "{} must be {}, not {}", name, wanted,
                quote(headers.get(name), 80));
  };
  for (const std::string_view name : kRouterHeaders) {
    if (headers.count(name) > 1) return fail(Code::kInvalid, "{} is given more than once", name);
  }
  RouterRequest request{.uid = std::string(headers.get(kUidHeader))};
  request.sandbox.name = headers.get(kIdHeader);
  if (request.sandbox.name.empty())
    return fail(Code::kInvalid, "{} header is required.", kIdHeader);
  if (!is_dns_subdomain(request.sandbox.name)) return refuse(kIdHeader, "a Sandbox's name");
  if (const std::string_view ns = headers.get(kNamespaceHeader); !ns.empty()) {
    if (!is_dns_label(ns)) return refuse(kNamespaceHeader, "a DNS label");
    request.sandbox.ns = ns;
  }
  if (const std::string_view port = headers.get(kPortHeader); !port.empty()) {
    request.port = parse_number<uint16_t>(port).value_or(0);
    if (request.port == 0) return refuse(kPortHeader, "from 1 to 65535");
  }
  if (const std::string address(headers.get(kAddressHeader));
      !address.empty() && !could_be_a_pods(address)) {
    return refuse(kAddressHeader, "a pod's IP address");
  }
  if (const std::string_view timeout = headers.get(kTimeoutHeader); !timeout.empty()) {
    const double seconds = parse_number<double>(timeout).value_or(0);
    if (!(seconds > 0)) return refuse(kTimeoutHeader, "a positive number of seconds");
    request.timeout = std::chrono::ceil<Duration>(
        std::chrono::duration<double>(std::min(seconds, kMostTimeoutSeconds)));
  }
  return request;
}

}  // namespace sandbar::gateway

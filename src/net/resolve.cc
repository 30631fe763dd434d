// Alone in its file, so that a static program that never connects by name links no resolver.
#include "net/resolve.h"

#include <netdb.h>

#include <array>
#include <vector>

#include "base/async.h"
#include "base/text.h"

namespace sandbar::net {
namespace {

using IpAddresses = std::vector<std::string>;

Result<IpAddresses> look_up(const std::string& host, int flags) {
  const addrinfo hints{.ai_flags = flags, .ai_socktype = SOCK_STREAM};
  addrinfo* first = nullptr;
  if (const int error = ::getaddrinfo(host.c_str(), nullptr, &hints, &first); error != 0) {
    return fail(Code::kUnavailable, "look up {}: {}", quote(host), ::gai_strerror(error));
  }
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> owner(first, ::freeaddrinfo);
  IpAddresses found;
  for (const addrinfo* entry = first; entry != nullptr; entry = entry->ai_next) {
    std::array<char, NI_MAXHOST> text{};
    if (::getnameinfo(entry->ai_addr, entry->ai_addrlen, text.data(), text.size(), nullptr, 0,
                      NI_NUMERICHOST) == 0) {
      found.emplace_back(text.data());
    }
  }
  return found;
}

}  // namespace

Task<Result<IpAddresses>> resolve(Loop& loop, std::string host) {
  if (Result<IpAddresses> ips = look_up(host, AI_NUMERICHOST)) co_return ips;
  auto by_name = [host] { return look_up(host, 0); };
  co_return co_await offload(loop, std::move(by_name));
}

Task<Result<StreamPtr>> connect_to_any(Loop& loop, IpAddresses ips, uint16_t port) {
  Result<StreamPtr> stream = fail(Code::kUnavailable, "the host has no address");
  for (const std::string& ip : ips) {
    const Address address{ip, port};
    Result<StreamPtr> attempt = co_await connect_to_ip(loop, address);
    if (attempt) co_return attempt;
    // A refusal says more than a family that this machine lacks.
    if (!stream.failed_with(Code::kRefused)) stream = std::move(attempt);
  }
  co_return stream;
}

Task<Result<StreamPtr>> connect(Loop& loop, Address address) {
  CO_TRY_ASSIGN(IpAddresses ips, co_await resolve(loop, address.host));
  co_return co_await connect_to_any(loop, std::move(ips), address.port);
}

}  // namespace sandbar::net

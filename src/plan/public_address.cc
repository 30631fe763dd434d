#include "plan/public_address.h"

#include <arpa/inet.h>

#include <array>

#include "plan/egress.h"

namespace sandbar::plan {

bool is_public_ip(std::string_view text) {
  if (const auto address = parse_ipv4(text)) return EgressSite().permits(*address);
  std::array<uint16_t, 8> groups{};
  if (::inet_pton(AF_INET6, std::string(text).c_str(), groups.data()) != 1) return false;
  const uint16_t first = ntohs(groups[0]);
  // Teredo and 6to4 wrap any IPv4 address.
  const bool wraps = (first == 0x2001 && groups[1] == 0) || first == 0x2002;
  return first >= 0x2000 && first < 0x4000 && !wraps;
}

}  // namespace sandbar::plan

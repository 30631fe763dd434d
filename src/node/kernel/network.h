#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "base/file.h"
#include "base/text.h"

namespace sandbar::node {

// The router's own address, and every pod's way out.
inline constexpr std::string_view kRouterIp = "10.231.0.1";
inline constexpr uint16_t kDnsPort = 53;

// The address of the pod with this number, which is below 65,000.
std::string pod_ip(unsigned number);

// What never changes about a link, by the names and in the words of sysfs.
struct LinkFacts {
  std::string name;
  StringMap facts;
};
// Those of a pod with a network of its own.
const std::vector<LinkFacts>& pod_links();

// A new network namespace that has no way out but an uplink. It lasts as long as the descriptor.
Result<Fd> make_router();

// All that pods send beyond the router arrives at these.
struct UplinkEnds {
  Fd tunnel;  // SYNs, UDP and ICMP, as IP packets.
  Fd tcp;     // Accepts the connection of each SYN that is written back to the tunnel.
  Fd dns_udp;
  Fd dns_tcp;
};
// The router must have no other at present.
Result<UplinkEnds> open_uplink(int router);

// Whether this namespace would itself receive what is sent there. Fails if it has no route.
Result<bool> is_own_address(uint32_t address);

// Joins the pod's namespace to the router by a veth pair, `link` there and eth0 in the pod. The
// pair goes with the pod's namespace. `id_base` is the host's id of the pod's root.
Result<> connect_pod(int router, int pod, const std::string& link, const std::string& ip,
                     unsigned id_base);

}  // namespace sandbar::node

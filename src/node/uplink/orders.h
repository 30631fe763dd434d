#pragma once

#include <cstdint>

// What passes between a server and its uplink. They are always the same program, so this has no
// versions. The server sends lines of JSON, and gets one byte for each once it is in force:
//
//   {"site": {"opened": [CIDR], "closed": [CIDR], "nameServers": [IP]}}
//   {"admit": IP, "pod": UID, "rules": {...}}    As plan::read_egress_rules() takes them, and if
//                                                NetworkPolicies confine the pod, "within": [CIDR].
//   {"release": IP, "pod": UID}
//   {"sweep": true}                              Releases all that this server has not admitted.
namespace sandbar::node::uplink {

// The descriptors that the uplink starts with.
enum Descriptor : uint8_t { kOrdersFd = 3, kTunnelFd, kTcpFd, kDnsUdpFd, kDnsTcpFd };

// Its user and group: the id just below the pods' own.
inline constexpr uint32_t kUplinkId = 0x3fffffff;

}  // namespace sandbar::node::uplink

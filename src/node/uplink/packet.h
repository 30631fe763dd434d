#pragma once

#include <compare>
#include <optional>
#include <string>
#include <string_view>

#include "plan/address_set.h"

// The few IPv4 packets that the uplink reads and writes. The kernel speaks all the rest of TCP.
namespace sandbar::node::uplink {

using plan::Ipv4;

enum class Protocol : uint8_t { kIcmp = 1, kTcp = 6, kUdp = 17 };

// The two ends of a flow. An echo's identifier counts as the pod's port.
struct Ends {
  Protocol protocol = Protocol::kTcp;
  Ipv4 pod = 0;
  uint16_t pod_port = 0;
  Ipv4 remote = 0;
  uint16_t remote_port = 0;

  auto operator<=>(const Ends&) const = default;
};

// From a pod. It points into the bytes that it was read from.
struct Packet {
  Ends ends;
  std::string_view whole;
  std::string_view payload;  // Of UDP; the whole message of ICMP; the whole segment of TCP.
};

// Nothing unless it is a whole SYN, UDP datagram or echo request.
std::optional<Packet> read_packet(std::string_view bytes);

// The internet checksum. It is 0 for bytes that hold their own.
uint16_t checksum_of(std::string_view bytes);

// To the pod, with a payload of the kind that its own packets have.
std::string datagram_for(const Ends& ends, std::string_view payload);
// What a closed port answers.
std::string refusal_of(const Packet& packet);
// What a router answers that has no way to the host.
std::string no_route_for(const Packet& packet);

}  // namespace sandbar::node::uplink

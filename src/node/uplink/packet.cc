#include "node/uplink/packet.h"

#include "node/uplink/bytes.h"

namespace sandbar::node::uplink {
namespace {

constexpr size_t kIpHeaderBytes = 20;
constexpr size_t kTcpHeaderBytes = 20;
constexpr size_t kUdpHeaderBytes = 8;
constexpr size_t kMostSynBytes = 2048;  // It is kept until the remote end answers.
constexpr uint32_t kFragmentBits = 0x3fff;
constexpr uint32_t kSyn = 0x02;
constexpr uint32_t kReset = 0x04;
constexpr uint32_t kAck = 0x10;
constexpr uint32_t kEchoRequest = 0x0800;  // ICMP's type and code.
constexpr uint32_t kHostUnreachable = 0x0301;
constexpr uint32_t kPortUnreachable = 0x0303;

std::string ip_packet(const Ends& ends, Protocol protocol, std::string_view payload) {
  std::string packet;
  append_number(packet, 2, 0x4500);
  append_number(packet, 2, kIpHeaderBytes + payload.size());
  append_number(packet, 4, 0);
  append_number(packet, 1, 64);  // Hops to live.
  append_number(packet, 1, static_cast<uint8_t>(protocol));
  append_number(packet, 2, 0);
  append_number(packet, 4, ends.remote);
  append_number(packet, 4, ends.pod);
  overwrite_16(packet, 10, checksum_of(packet));
  return packet.append(payload);
}

std::string icmp_packet(const Ends& ends, std::string message) {
  overwrite_16(message, 2, 0);
  overwrite_16(message, 2, checksum_of(message));
  return ip_packet(ends, Protocol::kIcmp, message);
}

std::string icmp_error(const Packet& packet, uint32_t type_and_code) {
  std::string message;
  append_number(message, 2, type_and_code);
  message.append(6, '\0').append(packet.whole.substr(0, 128));
  return icmp_packet(packet.ends, std::move(message));
}

std::string ports_to_pod(const Ends& ends) {
  std::string ports;
  append_number(ports, 2, ends.remote_port);
  append_number(ports, 2, ends.pod_port);
  return ports;
}

std::string tcp_reset(const Packet& syn) {
  const uint32_t sequence = ByteReader(syn.payload.substr(4)).number(4);
  std::string segment = ports_to_pod(syn.ends);
  append_number(segment, 4, 0);
  append_number(segment, 4, sequence + 1);
  append_number(segment, 2, 0x5000U | kReset | kAck);
  segment.resize(kTcpHeaderBytes);
  std::string summed = segment;  // With the pseudo-header, in any order.
  append_number(summed, 4, syn.ends.remote);
  append_number(summed, 4, syn.ends.pod);
  append_number(summed, 2, static_cast<uint8_t>(Protocol::kTcp));
  append_number(summed, 2, segment.size());
  overwrite_16(segment, 16, checksum_of(summed));
  return ip_packet(syn.ends, Protocol::kTcp, segment);
}

// Reads the packet's payload as its protocol's message.
bool read_transport(Packet& packet) {
  Ends& ends = packet.ends;
  ByteReader reader(packet.payload);
  if (ends.protocol == Protocol::kIcmp) {
    const bool echo = reader.number(2) == kEchoRequest;
    reader.take(2);
    ends.pod_port = reader.number(2);
    reader.take(2);
    return echo && !reader.overrun();
  }
  ends.pod_port = reader.number(2);
  ends.remote_port = reader.number(2);
  if (ends.protocol == Protocol::kUdp) {
    const size_t size = reader.number(2);
    reader.take(2);
    packet.payload = reader.take(size - kUdpHeaderBytes);
    return !reader.overrun();
  }
  reader.take(9);
  return ends.protocol == Protocol::kTcp && (reader.number(1) & (kSyn | kAck | kReset)) == kSyn &&
         packet.payload.size() >= kTcpHeaderBytes && packet.whole.size() <= kMostSynBytes;
}

}  // namespace

std::optional<Packet> read_packet(std::string_view bytes) {
  ByteReader reader(bytes);
  const uint32_t first = reader.number(1);
  const size_t header_size = size_t{first & 15U} * 4;
  reader.take(1);
  const size_t size = reader.number(2);
  const bool fragment = (reader.number(4) & kFragmentBits) != 0;
  reader.take(1);
  Packet packet{.ends = {.protocol = static_cast<Protocol>(reader.number(1))}, .whole = bytes};
  reader.take(2);
  packet.ends.pod = reader.number(4);
  packet.ends.remote = reader.number(4);
  reader.take(header_size - kIpHeaderBytes);
  packet.payload = reader.rest();
  if (reader.overrun() || first >> 4U != 4 || size != bytes.size() || fragment ||
      !read_transport(packet)) {
    return std::nullopt;
  }
  return packet;
}

uint16_t checksum_of(std::string_view bytes) {
  uint64_t sum = 0;
  for (size_t at = 0; at < bytes.size(); ++at) {
    sum += uint64_t{static_cast<unsigned char>(bytes[at])} << (at % 2 == 0 ? 8U : 0U);
  }
  while (sum > UINT16_MAX) sum = (sum & UINT16_MAX) + (sum >> 16U);
  return static_cast<uint16_t>(~sum);
}

std::string datagram_for(const Ends& ends, std::string_view payload) {
  if (ends.protocol == Protocol::kIcmp) {
    std::string message(payload);
    overwrite_16(message, 4, ends.pod_port);  // The host's kernel chose an identifier of its own.
    return icmp_packet(ends, std::move(message));
  }
  std::string datagram = ports_to_pod(ends);
  append_number(datagram, 2, kUdpHeaderBytes + payload.size());
  append_number(datagram, 2, 0);  // No checksum: it crosses no wire.
  return ip_packet(ends, Protocol::kUdp, datagram.append(payload));
}

std::string refusal_of(const Packet& packet) {
  return packet.ends.protocol == Protocol::kTcp ? tcp_reset(packet)
                                                : icmp_error(packet, kPortUnreachable);
}

std::string no_route_for(const Packet& packet) { return icmp_error(packet, kHostUnreachable); }

}  // namespace sandbar::node::uplink

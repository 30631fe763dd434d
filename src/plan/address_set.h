#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace sandbar::plan {

// An IPv4 address, in the host's byte order.
using Ipv4 = uint32_t;

// Four decimal numbers with no leading zeros.
std::optional<Ipv4> parse_ipv4(std::string_view text);
std::string format_ipv4(Ipv4 address);

// Both ends are in it.
struct AddressRange {
  Ipv4 first = 0;
  Ipv4 last = 0;
  bool operator==(const AddressRange&) const = default;
};
inline constexpr AddressRange kAllAddresses{0, UINT32_MAX};

// An address, or a CIDR block, whose bits past the prefix are dropped.
std::optional<AddressRange> parse_range(std::string_view text);
// Whether it is an IPv6 address or block.
bool is_ipv6_range(std::string_view text);

class AddressSet {
 public:
  void add(AddressRange range);
  void add(const AddressSet& other);
  void remove(const AddressSet& other);

  [[nodiscard]] bool empty() const { return ranges_.empty(); }
  [[nodiscard]] bool contains(Ipv4 address) const { return covers({address, address}); }
  [[nodiscard]] bool covers(AddressRange range) const;
  [[nodiscard]] AddressSet complement() const;
  // The fewest blocks that make it up, in order.
  [[nodiscard]] std::vector<std::string> cidrs() const;

  bool operator==(const AddressSet&) const = default;

 private:
  std::map<Ipv4, Ipv4> ranges_;  // From first to last. No two touch.
};

}  // namespace sandbar::plan

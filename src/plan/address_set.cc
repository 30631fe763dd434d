#include "plan/address_set.h"

#include <arpa/inet.h>
#include <fmt/core.h>

#include <algorithm>
#include <bit>

#include "base/text.h"

namespace sandbar::plan {
namespace {

bool read_address(int family, std::string_view text, void* address) {
  return text.find('\0') == std::string_view::npos &&
         ::inet_pton(family, std::string(text).c_str(), address) == 1;
}

// `bits` if the text has no prefix length.
std::optional<unsigned> prefix_length_of(std::string_view text, unsigned bits) {
  if (text.find('/') == std::string_view::npos) return bits;
  const auto length = parse_number<unsigned>(cut(text, '/').second);
  return length && *length <= bits ? length : std::nullopt;
}

}  // namespace

std::optional<Ipv4> parse_ipv4(std::string_view text) {
  in_addr address{};
  if (!read_address(AF_INET, text, &address)) return std::nullopt;
  return ntohl(address.s_addr);
}

std::string format_ipv4(Ipv4 address) {
  return fmt::format("{}.{}.{}.{}", address >> 24U, (address >> 16U) & 255U, (address >> 8U) & 255U,
                     address & 255U);
}

std::optional<AddressRange> parse_range(std::string_view text) {
  const auto address = parse_ipv4(cut(text, '/').first);
  const auto length = prefix_length_of(text, 32);
  if (!address || !length) return std::nullopt;
  const auto rest = static_cast<Ipv4>(uint64_t{UINT32_MAX} >> *length);
  return AddressRange{*address & ~rest, *address | rest};
}

bool is_ipv6_range(std::string_view text) {
  in6_addr address{};
  return read_address(AF_INET6, cut(text, '/').first, &address) &&
         prefix_length_of(text, 128).has_value();
}

void AddressSet::add(AddressRange range) {
  auto next = ranges_.upper_bound(range.first);
  if (next != ranges_.begin() && uint64_t{std::prev(next)->second} + 1 >= range.first) --next;
  while (next != ranges_.end() && next->first <= uint64_t{range.last} + 1) {
    range = {std::min(range.first, next->first), std::max(range.last, next->second)};
    next = ranges_.erase(next);
  }
  ranges_.emplace(range.first, range.last);
}

void AddressSet::add(const AddressSet& other) {
  for (const auto& [first, last] : other.ranges_) add({first, last});
}

void AddressSet::remove(const AddressSet& other) {
  AddressSet outside = complement();
  outside.add(other);
  *this = outside.complement();
}

bool AddressSet::covers(AddressRange range) const {
  const auto next = ranges_.upper_bound(range.first);
  return next != ranges_.begin() && std::prev(next)->second >= range.last;
}

AddressSet AddressSet::complement() const {
  AddressSet gaps;
  uint64_t next = 0;
  for (const auto& [first, last] : ranges_) {
    if (first > next) gaps.ranges_.emplace(next, first - 1);
    next = uint64_t{last} + 1;
  }
  if (next <= UINT32_MAX) gaps.ranges_.emplace(next, UINT32_MAX);
  return gaps;
}

std::vector<std::string> AddressSet::cidrs() const {
  std::vector<std::string> blocks;
  for (const auto& [first, last] : ranges_) {
    for (uint64_t next = first; next <= last;) {
      const int bits =
          std::min(std::countr_zero(next), std::countr_zero(std::bit_floor(last - next + 1)));
      blocks.push_back(fmt::format("{}/{}", format_ipv4(static_cast<Ipv4>(next)), 32 - bits));
      next += uint64_t{1} << bits;
    }
  }
  return blocks;
}

}  // namespace sandbar::plan

#include "plan/egress.h"

#include <algorithm>

namespace sandbar::plan {
namespace {

// E2B's sandboxes ask this server, so rules written for E2B allow it in order to have DNS.
constexpr Ipv4 kE2bNameServer = 0x08080808;

AddressSet set_of(std::initializer_list<std::string_view> blocks) {
  AddressSet set;
  for (const std::string_view block : blocks) set.add(parse_range(block).value());
  return set;
}

const AddressSet& private_ranges() {
  static const AddressSet kRanges =
      set_of({"10.0.0.0/8", "100.64.0.0/10", "172.16.0.0/12", "192.168.0.0/16", "198.18.0.0/15"});
  return kRanges;
}

// Nobody can open these: this network, loopback, link-local, protocol assignments, multicast and
// reserved space, and the metadata services that Alibaba Cloud and Azure keep outside of those.
const AddressSet& barred_ranges() {
  static const AddressSet kRanges =
      set_of({"0.0.0.0/8", "127.0.0.0/8", "169.254.0.0/16", "192.0.0.0/24", "224.0.0.0/3",
              "100.100.100.200", "168.63.129.16"});
  return kRanges;
}

Result<AddressRange> read_range(std::string_view text) {
  if (const auto range = parse_range(text)) return *range;
  return fail(Code::kInvalid, "{} is not an IPv4 address or CIDR block", quote(text));
}

std::optional<std::string> read_domain(std::string_view text) {
  if (text == "*") return "*";
  if (text.ends_with('.')) text.remove_suffix(1);
  const std::string_view name = text.substr(text.starts_with("*.") ? 2 : 0);
  // One that ends in a number is a mistyped address.
  const std::string_view last = name.substr(name.rfind('.') + 1);
  if (!is_host_name(name) || last.find_first_not_of("0123456789") == std::string_view::npos) {
    return std::nullopt;
  }
  return to_lower(text);
}

Result<> read_allowance(EgressRules& rules, std::string_view entry) {
  if (const auto range = parse_range(entry)) {
    rules.allowed.add(*range);
  } else if (auto domain = read_domain(entry)) {
    rules.domains.push_back(std::move(*domain));
  } else if (!is_ipv6_range(entry)) {
    return fail(Code::kInvalid, "allowOut: {} is not an address, a CIDR block or a domain",
                quote(entry));
  }
  return {};
}

// No IPv6 leaves a sandbox that has rules, so such a denial holds already.
Result<> read_denial(EgressRules& rules, std::string_view entry) {
  if (const auto range = parse_range(entry)) {
    rules.denied.add(*range);
  } else if (!is_ipv6_range(entry)) {
    return fail(Code::kInvalid, "denyOut: {} is not an address or a CIDR block{}", quote(entry),
                read_domain(entry) ? ": deny 0.0.0.0/0, and put domains in allowOut" : "");
  }
  return {};
}

}  // namespace

Result<> EgressSite::open(std::string_view range) {
  TRY_ASSIGN(const AddressRange read, read_range(range));
  if (!private_ranges().covers(read)) {
    return fail(Code::kInvalid, "{} is not within a private range: {}", quote(range),
                join(private_ranges().cidrs(), ", "));
  }
  opened.add(read);
  return {};
}

Result<> EgressSite::close(std::string_view range) {
  TRY_ASSIGN(const AddressRange read, read_range(range));
  closed.add(read);
  return {};
}

bool EgressSite::permits(Ipv4 address) const {
  return !closed.contains(address) && !barred_ranges().contains(address) &&
         (opened.contains(address) || !private_ranges().contains(address));
}

bool is_host_name(std::string_view name) {
  const auto is_label = [](std::string_view label) {
    return !label.empty() && label.size() <= 63 && std::ranges::all_of(label, [](unsigned char c) {
      return std::isalnum(c) != 0 || c == '-' || c == '_';
    });
  };
  return !name.empty() && name.size() <= 253 && std::ranges::all_of(split(name, '.'), is_label);
}

void EgressRules::confine_to(const AddressSet& addresses) {
  // As a list of what is allowed, which DNS too takes for closed unless it has the name server.
  AddressSet outside = denied;
  outside.remove(allowed);
  outside.add(addresses.complement());
  *this = {.allowed = outside.complement(), .denied = no_way_out().denied};
}

bool EgressRules::allows_name(std::string_view name) const {
  if (!is_host_name(name)) return false;
  const std::string lower = to_lower(name);
  return std::ranges::any_of(domains, [&](std::string_view domain) {
    return domain.starts_with('*') ? lower.ends_with(domain.substr(1)) : lower == domain;
  });
}

Result<EgressRules> read_egress_rules(JsonView fields) {
  size_t entries = 0;
  for (const std::string_view list : {"allowOut", "denyOut", "dnsServers"}) {
    if (fields[list].present() && !fields[list].json().is_array()) {
      return fail(Code::kInvalid, "{}: must be a list", list);
    }
    entries += fields[list].items().size();
  }
  if (entries > EgressRules::kMostEntries) {
    return fail(Code::kInvalid, "allowOut, denyOut and dnsServers may have {} entries in all",
                EgressRules::kMostEntries);
  }
  EgressRules rules = fields["allow_internet_access"].flag(true) ? EgressRules() : no_way_out();
  for (const JsonView entry : fields["allowOut"].items()) TRY(read_allowance(rules, entry.text()));
  for (const JsonView entry : fields["denyOut"].items()) TRY(read_denial(rules, entry.text()));
  if (!rules.domains.empty() && !rules.denied.covers(kAllAddresses)) {
    return fail(Code::kInvalid,
                "allowOut: a domain restricts nothing unless denyOut has 0.0.0.0/0 (ALL_TRAFFIC)");
  }
  for (const JsonView entry : fields["dnsServers"].items()) {
    const auto server = parse_ipv4(entry.text());
    if (!server) {
      return fail(Code::kInvalid, "dnsServers: {} is not an IPv4 address", quote(entry.text()));
    }
    if (!rules.domains.empty()) rules.allowed.add({*server, *server});
  }
  return rules;
}

EgressRules no_way_out() {
  EgressRules rules;
  rules.denied.add(kAllAddresses);
  return rules;
}

Verdict judge(const EgressSite& site, const EgressRules& rules, const Destination& destination) {
  if (destination.on_host || !site.permits(destination.address)) return Verdict::kRefuse;
  if (rules.permits(destination.address)) return Verdict::kPass;
  const bool says_name = destination.tcp && (destination.port == 80 || destination.port == 443);
  if (!says_name || rules.domains.empty()) return Verdict::kRefuse;
  if (destination.name.empty()) return Verdict::kAskName;
  return rules.allows_name(destination.name) ? Verdict::kPass : Verdict::kRefuse;
}

bool may_resolve_all(const EgressSite& site, const EgressRules& rules) {
  return !site.closed.covers(kAllAddresses) &&
         (!rules.denied.covers(kAllAddresses) || rules.allowed.contains(kE2bNameServer));
}

bool may_resolve(const EgressSite& site, const EgressRules& rules, std::string_view name) {
  return may_resolve_all(site, rules) ||
         (!site.closed.covers(kAllAddresses) && rules.allows_name(name));
}

AddressSet reachable(const EgressSite& site, const EgressRules& rules) {
  AddressSet shut = private_ranges();
  shut.remove(site.opened);
  shut.add(site.closed);
  shut.add(barred_ranges());
  AddressSet denied = rules.denied;
  denied.remove(rules.allowed);
  shut.add(denied);
  return shut.complement();
}

}  // namespace sandbar::plan

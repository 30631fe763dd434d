#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/json.h"
#include "plan/address_set.h"

// Where a sandbox may connect. Its owner's rules can only narrow what its operator permits.
namespace sandbar::plan {

// The operator's part. By default it permits the public internet.
struct EgressSite {
  AddressSet opened;  // Of the private ranges.
  AddressSet closed;

  // Each takes an address or a CIDR block.
  Result<> open(std::string_view range);
  Result<> close(std::string_view range);
  [[nodiscard]] bool permits(Ipv4 address) const;
};

// The owner's part. An allowance is an exception to a denial, and no more.
struct EgressRules {
  static constexpr size_t kMostEntries = 1000;  // In all lists together.

  AddressSet allowed;
  AddressSet denied;
  std::vector<std::string> domains;  // In lower case: "a.test", "*.a.test" or "*".

  // Takes away all that is outside `addresses`.
  void confine_to(const AddressSet& addresses);

  [[nodiscard]] bool permits(Ipv4 address) const {
    return allowed.contains(address) || !denied.contains(address);
  }
  [[nodiscard]] bool allows_name(std::string_view name) const;
};

// From E2B's allowOut, denyOut, dnsServers and allow_internet_access. Errors name the entry.
Result<EgressRules> read_egress_rules(JsonView fields);
// For a sandbox whose rules cannot be read.
EgressRules no_way_out();

// Labels of letters, digits, dashes and underscores, within DNS's limits, with no final dot.
bool is_host_name(std::string_view name);

struct Destination {
  Ipv4 address = 0;
  uint16_t port = 0;
  bool tcp = false;
  bool on_host = false;  // The address is one of the machine's own.
  std::string name;      // From TLS's server name or HTTP's Host, once that has been read.
};

enum class Verdict : uint8_t {
  kRefuse,
  kPass,
  kAskName,  // Read the name, look it up, and judge again with the addresses that it has.
};

Verdict judge(const EgressSite& site, const EgressRules& rules, const Destination& destination);

// A question carries its name to whoever serves that domain, so it is traffic too.
bool may_resolve_all(const EgressSite& site, const EgressRules& rules);
bool may_resolve(const EgressSite& site, const EgressRules& rules, std::string_view name);

// All addresses that judge() passes without a name, the host's aside.
AddressSet reachable(const EgressSite& site, const EgressRules& rules);

}  // namespace sandbar::plan

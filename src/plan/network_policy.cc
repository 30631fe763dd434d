#include "plan/network_policy.h"

#include <algorithm>

namespace sandbar::plan {
namespace {

// The blocks themselves, or all addresses but the others: whichever is shorter.
JsonArray peers_for(const AddressSet& addresses) {
  const std::vector<std::string> inside = addresses.cidrs();
  const std::vector<std::string> outside = addresses.complement().cidrs();
  JsonArray peers;
  if (outside.size() < inside.size()) {
    place(peers.emplace_back(nullptr), {"ipBlock"}) =
        JsonObject{{"cidr", "0.0.0.0/0"}, {"except", json_of(outside)}};
    return peers;
  }
  for (const std::string& block : inside) {
    place(peers.emplace_back(nullptr), {"ipBlock", "cidr"}) = block;
  }
  return peers;
}

Json cluster_dns_rule() {
  Json rule;
  Json& peer = place_array(rule, {"to"}).emplace_back(nullptr);
  place(peer, {"namespaceSelector", "matchLabels", "kubernetes.io/metadata.name"}) = "kube-system";
  place(peer, {"podSelector", "matchLabels", "k8s-app"}) = "kube-dns";
  for (const char* protocol : {"UDP", "TCP"}) {
    place_array(rule, {"ports"}).emplace_back(JsonObject{{"protocol", protocol}, {"port", 53}});
  }
  return rule;
}

AddressSet addresses_of_block(JsonView block) {
  AddressSet inside;
  if (const auto range = parse_range(block["cidr"].text())) inside.add(*range);
  AddressSet excepted;
  for (const JsonView entry : block["except"].items()) {
    excepted.add(parse_range(entry.text()).value_or(kAllAddresses));
  }
  inside.remove(excepted);
  return inside;
}

}  // namespace

Json network_policy_spec(const EgressSite& site, const EgressRules& rules) {
  Json spec;
  place_array(spec, {"policyTypes"}).emplace_back("Egress");
  // A rule with no peers would open everything.
  if (const AddressSet addresses = reachable(site, rules); !addresses.empty()) {
    place(place_array(spec, {"egress"}).emplace_back(nullptr), {"to"}) = peers_for(addresses);
  }
  if (may_resolve_all(site, rules)) place_array(spec, {"egress"}).push_back(cluster_dns_rule());
  return spec;
}

bool limits_egress(JsonView spec) {
  const std::vector<std::string> types = spec["policyTypes"].strings();
  return types.empty() ? !spec["egress"].items().empty() : std::ranges::count(types, "Egress") > 0;
}

AddressSet opened_by_policy(JsonView spec) {
  AddressSet opened;
  for (const JsonView rule : spec["egress"].items()) {
    if (!rule["ports"].items().empty()) continue;
    if (rule["to"].items().empty()) opened.add(kAllAddresses);
    for (const JsonView peer : rule["to"].items()) opened.add(addresses_of_block(peer["ipBlock"]));
  }
  return opened;
}

}  // namespace sandbar::plan
